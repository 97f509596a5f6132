"""A formula's text, parsed into a response, terms and offsets without evaluating anything."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, combinations

from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from bayeszoo._support import limits
from bayeszoo.errors import InputError
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.operators import WITHIN, Term, Token, expand_terms, unreadable
from bayeszoo.formula.special import SpecialTerm


@dataclass(frozen=True)
class Grouping:
    """A group term: the `effects` that vary with the levels of `by`."""

    effects: "Formula"
    by: Term
    correlated: bool = True

    @property
    def members(self) -> list[Expression]:
        """Under `mm(home, away)`, the several groups that a row belongs to."""
        return self.by[0].arguments if self.by[0].function == "mm" else []

    @property
    def keys(self) -> list[list[str]]:
        """For each group that a row belongs to, the columns that name it."""
        return [member.columns for member in self.members] or [_columns(self.by)]

    def term(self, related: Collection[str]) -> SpecialTerm:
        has_covariance = len(self.by) == 1 and self.by[0].label in related
        kind = "|mm" if self.members else "|covariance" if has_covariance else "|"
        return SpecialTerm.kinds[kind](self)


@dataclass(frozen=True)
class Formula:
    """`terms` are those of the design matrix, with any that a special term brings.

    Attributes:
        calls: The special terms that are calls, and have no columns in that matrix.
        parameters: The formulas of a family's own parameters, by name.
        known: What is known of each response beside its value, such as its `trials`, by name.
    """

    response: Expression | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...] = ()
    calls: tuple[Expression, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    mentioned: tuple[str, ...] = ()  # every column in the text, even if only to be subtracted
    parameters: tuple[tuple[str, "Formula"], ...] = ()
    known: tuple[tuple[str, Expression], ...] = ()

    @classmethod
    def parse(cls, text: str, available: Sequence[str]) -> "Formula":
        """Parse `text`, in which `.` stands for the `available` columns not otherwise used."""
        return cls._parsed(text, tuple(available))

    @classmethod
    @lru_cache(32)  # refits ask again for every table
    def _parsed(cls, text: str, available: tuple[str, ...]) -> "Formula":
        tokens = read_tokens(text)
        formula = cls.from_tokens(tokens, available, text)
        _require_offsets_added(formula, tokens)
        _require_distinct_groups(formula.groupings)
        return formula

    @classmethod
    def of_model(
        cls,
        text: str,
        available: Sequence[str],
        parameters: Mapping[str, str],
        known: Mapping[str, str | float],
    ) -> "Formula":
        """Parse a model's formula, with those of its parameters and its known columns."""
        extras = {name: _known(setting, available) for name, setting in known.items()}
        taken = _columns(extras.values())
        main = cls.parse(text, [name for name in available if name not in taken])
        others = [name for name in available if name not in [*taken, *main.response_columns]]
        parsed = {name: cls.parse(own, others) for name, own in parameters.items()}
        for name, own in parsed.items():
            if set(own.columns) & set(main.response_columns):
                raise InputError(f"The response is also a predictor in the formula for {name}.")
        return replace(
            main,
            mentioned=(*main.mentioned, *(name for f in parsed.values() for name in f.mentioned)),
            parameters=tuple(parsed.items()),
            known=tuple(extras.items()),
        )

    @classmethod
    def from_tokens(cls, tokens: list[Token], available: Sequence[str], text: str) -> "Formula":
        split = tokens.index("~")
        response = _response(tokens[:split], text)
        right, groupings = _without_groups(tokens[split + 1 :], text)
        offsets = [t for t in right if isinstance(t, Expression) and t.function == "offset"]
        groups = [factor for grouping in groupings for factor in grouping.by]
        placing = [x for term in _special(right) for x in (*term.indices, *term.labels)]
        taken = _columns(filter(None, [response, *offsets, *groups, *placing]))
        others = [Expression.column(name) for name in available if name not in taken]

        terms = expand_terms(right, others, text)
        if shared := [f for term in terms if len(term) > 1 for f in term if _stands_alone(f)]:
            raise InputError(f"{shared[0].label} cannot be part of an interaction: {text!r}.")
        special = _special(term[0] for term in terms if term and _stands_alone(term[0]))
        terms = _with_fixed_parts(terms, special)
        _require_monotonic_alone(terms, groupings)
        inner = [term for grouping in groupings for term in (*grouping.effects.terms, grouping.by)]
        inner += [tuple(term.call.arguments) for term in special]
        if any(response in term for term in [*terms, *inner]):
            raise InputError(f"The response is also a predictor in {text!r}.")
        return cls(
            response,
            intercept=() in terms,
            terms=tuple(term for term in terms if term and not _stands_alone(term[0])),
            offsets=tuple(term[0] for term in terms if term and term[0] in offsets),
            calls=tuple(term.call for term in special),
            groupings=tuple(groupings),
            mentioned=tuple(_columns(t for t in tokens if isinstance(t, Expression))),
        )

    def spelt_with(self, terms: Sequence[Term]) -> str:
        """The formula's text with only these of its terms."""
        parts = [":".join(factor.source for factor in term) for term in terms]
        parts += [offset.source for offset in self.offsets]
        return f"{self.response.source if self.response else ''} ~ {' + '.join(parts) or 1}"

    def special_terms(self, related: Collection[str] = ()) -> list[SpecialTerm]:
        """This formula's own, with nothing learnt. The `related` groups have a known covariance."""
        calls = _special([*self.calls, *(term[0] for term in self.terms)])
        return calls + [grouping.term(related) for grouping in self.groupings]

    @property
    def linear_predictors(self) -> list["Formula"]:
        """This formula and those of the parameters. The properties below cover them all."""
        return [self, *(formula for _, formula in self.parameters)]

    @cached_property
    def all_special(self) -> list[SpecialTerm]:
        return [term for formula in self.linear_predictors for term in formula.special_terms()]

    @cached_property
    def factors(self) -> list[Expression]:
        terms = [term for formula in self.linear_predictors for term in formula.terms]
        terms += [tuple(term.predictors) for term in self.all_special]
        return list(dict.fromkeys(factor for term in terms for factor in term))

    @property
    def all_groupings(self) -> list[Grouping]:
        return [grouping for formula in self.linear_predictors for grouping in formula.groupings]

    @property
    def all_offsets(self) -> list[Expression]:
        return [offset for formula in self.linear_predictors for offset in formula.offsets]

    @property
    def group_columns(self) -> list[str]:
        return _columns(factor for grouping in self.all_groupings for factor in grouping.by)

    def with_fellow_members(self, names: Collection[str]) -> frozenset[str]:
        """These columns, and all those of any `mm()` that has one of them."""
        sets = (_columns(grouping.members) for grouping in self.all_groupings)
        return frozenset(names).union(*(own for own in sets if not set(own).isdisjoint(names)))

    @property
    def predictor_columns(self) -> list[str]:
        in_terms = _columns([*self.factors, *self.all_offsets])
        return list(dict.fromkeys(in_terms + self.group_columns + self.index_columns))

    @property
    def index_columns(self) -> list[str]:
        """Those that only say where a row lies, in a term that is a call."""
        calls = (term for term in self.all_special if term.call.function)
        return _columns(x for term in calls for x in (*term.indices, *term.labels))

    @property
    def known_columns(self) -> list[str]:
        return _columns(expression for _, expression in self.known)

    def columns_giving(self, names: Collection[str]) -> list[str]:
        """The columns that give these of the `known` settings, and that nothing else uses."""
        own = _columns(expression for name, expression in self.known if name in names)
        others = _columns(expression for name, expression in self.known if name not in names)
        others += self.response_columns + self.predictor_columns
        return [column for column in own if column not in others]

    @property
    def response_columns(self) -> list[str]:
        return self.response.columns if self.response else []

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys(self.response_columns + self.known_columns + self.predictor_columns)
        )


def read_tokens(text: object, parse: Callable[[str], Expression] = Expression.parse) -> list[Token]:
    """Split a formula into operators and checked expressions."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    limits.require_within(
        limits.FORMULA_CHARACTERS,
        len(text),
        "Characters in the formula",
        "Use '.' for all columns.",
    )
    try:
        tokens = list(_tokens(text, parse))
    except FormulaicError as error:
        raise unreadable(text, error) from None
    if tokens.count("~") != 1:
        raise InputError(f"A formula needs exactly one '~', as in 'y ~ x', but got {text!r}.")
    return tokens


def response_of(text: str) -> Expression | None:
    tokens = read_tokens(text)
    return _response(tokens[: tokens.index("~")], text)


def right_side(text: str) -> str:
    """A formula's text from its `~` on."""
    return re.sub(r"^(`[^`]*`|[^~`])*", "", text)


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def _tokens(text: str, parse: Callable[[str], Expression]) -> Iterator[Token]:
    for token in tokenize(text):
        if token.kind is token.Kind.NAME:
            yield Expression.column(token.token)
        elif token.kind is token.Kind.PYTHON:
            yield parse(token.token)
        elif token.token == "in":
            yield WITHIN
        elif token.token[0] in "~|" and token.token[-1] in "+-":
            # Formulaic joins signs that stand side by side, as in `y ~ -1 + x`.
            divider = token.token.rstrip("+-")
            yield from (divider, token.token.removeprefix(divider))
        else:
            yield token.token


def _known(setting: str | float, available: Sequence[str]) -> Expression:
    """A column, a number, or a comparison such as `status == 2`."""
    if isinstance(setting, str) and (setting in available or "==" not in setting):
        return Expression.column(setting)
    return Expression.parse(str(setting))


def _columns(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for item in expressions for name in item.columns))


def _response(tokens: list[Token], text: str) -> Expression | None:
    match tokens:
        case []:
            return None
        case [Expression() as response] if response.columns:
            return response
    raise InputError(
        f"The left of '~' in {text!r} must be one column or one call such as log(y). "
        "Put odd column names in backticks, and arithmetic in I(...)."
    )


def _special(tokens: Iterable[Token]) -> list[SpecialTerm]:
    calls = (token for token in tokens if isinstance(token, Expression))
    return [SpecialTerm.kinds[c.function](c) for c in calls if c.function in SpecialTerm.kinds]


def _with_fixed_parts(terms: list[Term], special: list[SpecialTerm]) -> list[Term]:
    terms, parts = list(terms), [part for term in special for part in term.fixed_parts]
    for part in parts:
        if not any(set(part) == set(term) for term in terms):
            terms.append(part)
    # An interaction is coded against the main effects that come before it.
    return sorted(terms, key=len) if any(t.by and t.fixed_parts for t in special) else terms


def _require_monotonic_alone(terms: list[Term], groupings: Sequence[Grouping]) -> None:
    shared = [factor for term in terms if len(term) > 1 for factor in term]
    for factor in chain(shared, *(grouping.effects.factors for grouping in groupings)):
        if factor.function == "mo":
            raise InputError(
                f"{factor.label} cannot interact or vary by group, since the sum would not be "
                "monotonic. Use C() there."
            )
    if () not in terms and any(term[0].function == "mo" for term in terms):
        raise InputError("mo() is measured from an intercept. Remove '0 +' or '- 1'.")


def _stands_alone(factor: Expression) -> bool:
    return factor.function == "offset" or any(not term.is_fixed for term in _special([factor]))


def _without_groups(tokens: list[Token], text: str) -> tuple[list[Token], list[Grouping]]:
    """Take out each `+ (effects | groups)`."""
    rest: list[Token] = []
    groupings, depth, opened = [], 0, 0
    for position, token in enumerate(tokens):
        opened = opened if depth else len(rest)
        depth += (token == "(") - (token == ")")
        rest.append(token)
        if depth or token != ")" or not {"|", "||"} & set(rest[opened:]):
            continue
        before, after = rest[:opened][-1:], tokens[position + 1 : position + 2]
        if before not in ([], ["+"]) or after not in ([], ["+"], ["-"]):
            raise InputError(f"A group term must be joined to the others by '+': {text!r}.")
        groupings += _groupings(rest[opened + 1 : -1], text)
        rest = rest[: max(opened - 1, 0)] or ["1"]
    return rest, list(dict.fromkeys(groupings))


def _groupings(tokens: list[Token], text: str) -> list[Grouping]:
    """What `effects | groups` stands for: one term, or more where groups are nested."""
    correlated = "|" in tokens
    bar = tokens.index("|" if correlated else "||")
    terms, groups = (expand_terms(part, [], text) for part in (tokens[:bar], tokens[bar + 1 :]))
    effects = Formula(None, () in terms, tuple(filter(None, terms)))
    if not (terms and any(groups)) or any(map(_stands_alone, effects.factors)):
        raise InputError(f"A group term in {text!r} is not like (1 | g) or (1 + x | g).")
    for by in groups:
        _require_plain_membership(by)
    return [Grouping(effects, by, correlated) for by in groups if by]


def _require_plain_membership(by: Term) -> None:
    for factor in (factor for factor in by if factor.function == "mm"):
        members = factor.arguments
        if len(by) > 1:
            raise InputError(f"{factor.label} cannot be nested or crossed with ':' or '/'.")
        if factor.option("weights", len(members)):
            raise InputError(
                "mm() gives its groups equal weights. To count one twice, name it in two columns."
            )
        if len(set(members)) < 2 or not all(member.columns for member in members):
            raise InputError(f"{factor.label} needs two or more columns, as in mm(home, away).")


def _require_offsets_added(formula: Formula, tokens: list[Token]) -> None:
    for token in tokens:
        if not isinstance(token, Expression) or token.function != "offset":
            continue
        if token not in formula.offsets:
            raise InputError(
                f"'-' removes a term, so it cannot subtract {token.label}. "
                f"Write + offset(-({token.arguments[0].source.strip('{}')}))."
            )


def _require_distinct_groups(groupings: Sequence[Grouping]) -> None:
    def effects(grouping: Grouping) -> set[frozenset[Expression]]:
        intercept: list[Term] = [()] if grouping.effects.intercept else []
        return {frozenset(term) for term in [*intercept, *grouping.effects.terms]}

    for one, other in combinations(groupings, 2):
        if set(one.by) == set(other.by) and effects(one) & effects(other):
            raise InputError(
                f"Two terms of the formula let the same effect vary, by {term_label(one.by)!r} and "
                f"by {term_label(other.by)!r}, which are the same groups. Remove one."
            )
