"""A formula's text, parsed into a response, terms and offsets without evaluating anything."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from bayeszoo import limits
from bayeszoo.data.expressions import Expression
from bayeszoo.errors import InputError

type Term = tuple[Expression, ...]


@dataclass(frozen=True)
class Grouping:
    """A group term: the `effects` that vary with the levels of `by`."""

    effects: "Formula"
    by: Term


@dataclass(frozen=True)
class Formula:
    """A smooth's straight part is among the `terms`, and the rest of it in `smooths`."""

    response: Expression | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...] = ()
    smooths: tuple[Expression, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    mentioned: tuple[str, ...] = ()  # every column in the text, even if only to be subtracted

    @classmethod
    def parse(cls, text: str, available: Sequence[str]) -> "Formula":
        """Parse `text`, in which `.` stands for the `available` columns not otherwise used."""
        tokens = read_tokens(text)
        split = tokens.index("~")
        response = _response(tokens[:split], text)
        right, groupings = _without_groups(tokens[split + 1 :], text)
        offsets = [t for t in right if isinstance(t, Expression) and t.function == "offset"]
        groups = [factor for grouping in groupings for factor in grouping.by]
        taken = _columns(filter(None, [response, *offsets, *groups]))
        others = [Expression.column(name) for name in available if name not in taken]
        terms = _expand(right, others, text)
        if any(len(term) > 1 and any(map(_stands_alone, term)) for term in terms):
            raise InputError(f"An offset or s() cannot be part of an interaction: {text!r}.")
        smooths = [term[0] for term in terms if term and term[0].function == "s"]
        straight = [(argument,) for smooth in smooths for argument in smooth.arguments]
        terms = list(dict.fromkeys([*terms, *straight]))
        inner = [term for grouping in groupings for term in (*grouping.effects.terms, grouping.by)]
        if any(response in term for term in [*terms, *inner]):
            raise InputError(f"The response is also a predictor in {text!r}.")
        return cls(
            response,
            intercept=() in terms,
            terms=tuple(term for term in terms if term and not _stands_alone(term[0])),
            offsets=tuple(term[0] for term in terms if term and term[0] in offsets),
            smooths=tuple(smooths),
            groupings=tuple(groupings),
            mentioned=tuple(_columns(t for t in tokens if isinstance(t, Expression))),
        )

    def spelt_with(self, terms: Sequence[Term]) -> str:
        """The formula's text with only these of its terms."""
        parts = [":".join(factor.source for factor in term) for term in terms]
        parts += [offset.source for offset in self.offsets]
        return f"{self.response.source if self.response else ''} ~ {' + '.join(parts) or 1}"

    @property
    def factors(self) -> list[Expression]:
        varying = [term for grouping in self.groupings for term in grouping.effects.terms]
        return list(dict.fromkeys(factor for term in [*self.terms, *varying] for factor in term))

    @property
    def has_latent_terms(self) -> bool:
        return bool(self.smooths or self.groupings)

    @property
    def group_columns(self) -> list[str]:
        return _columns(factor for grouping in self.groupings for factor in grouping.by)

    @property
    def predictor_columns(self) -> list[str]:
        return list(dict.fromkeys(_columns([*self.factors, *self.offsets]) + self.group_columns))

    @property
    def response_columns(self) -> list[str]:
        return self.response.columns if self.response else []

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.response_columns + self.predictor_columns))


def read_tokens(text: object) -> list[str | Expression]:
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
        tokens = [_token(token) for token in tokenize(text)]
    except FormulaicError as error:
        raise _unreadable(text, error) from None
    if tokens.count("~") != 1:
        raise InputError(f"A formula needs exactly one '~', as in 'y ~ x', but got {text!r}.")
    return tokens


def response_of(text: str) -> Expression | None:
    tokens = read_tokens(text)
    return _response(tokens[: tokens.index("~")], text)


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def _token(token: Any) -> str | Expression:
    match token.kind.value:
        case "name":
            return Expression.column(token.token)
        case "python":
            return Expression.parse(token.token)
    return "%in%" if token.token == "in" else token.token


def _columns(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for item in expressions for name in item.columns))


def _response(tokens: list[str | Expression], text: str) -> Expression | None:
    match tokens:
        case []:
            return None
        case [Expression() as response] if response.columns:
            return response
    raise InputError(
        f"The left of '~' in {text!r} must be one column or one call such as log(y). "
        "Put odd column names in backticks, and arithmetic in I(...)."
    )


def _stands_alone(factor: Expression) -> bool:
    return factor.function in ("offset", "s")


def _without_groups(
    tokens: list[str | Expression], text: str
) -> tuple[list[str | Expression], list[Grouping]]:
    """Take out each `+ (effects | groups)`."""
    rest: list[str | Expression] = []
    groupings, depth, opened = [], 0, 0
    for position, token in enumerate(tokens):
        opened = opened if depth else len(rest)
        depth += (token == "(") - (token == ")")
        rest.append(token)
        if depth or token != ")" or "|" not in (inside := rest[opened + 1 : -1]):
            continue
        before, after = rest[:opened][-1:], tokens[position + 1 : position + 2]
        if before not in ([], ["+"]) or after not in ([], ["+"], ["-"]):
            raise InputError(f"A group term must be joined to the others by '+': {text!r}.")
        bar = inside.index("|")
        terms, groups = (_expand(part, [], text) for part in (inside[:bar], inside[bar + 1 :]))
        effects = Formula(None, () in terms, tuple(filter(None, terms)))
        if not (terms and any(groups)) or any(map(_stands_alone, effects.factors)):
            raise InputError(f"A group term in {text!r} is not like (1 | g) or (1 + x | g).")
        groupings += [Grouping(effects, by) for by in groups if by]
        rest[max(opened - 1, 0) :] = [] if opened else ["1"]
    return rest, list(dict.fromkeys(groupings))


def _expand(tokens: Sequence[str | Expression], others: list[Expression], text: str) -> list[Term]:
    """Let formulaic apply the operators, on aliases so that it has nothing to evaluate."""
    aliases: dict[Expression, str] = {}

    def spelt(token: str | Expression) -> str:
        if isinstance(token, Expression):
            return aliases.setdefault(token, f"f{len(aliases)}")
        if token == ".":
            return f"({' + '.join(map(spelt, others)) or 1})"
        return token

    aliased = " ".join(map(spelt, tokens))
    if not aliased or "|" in aliased:
        raise InputError(
            f"The right of '~' in {text!r} must be terms joined by '+'. A group term goes in "
            "brackets: (1 + x | g), or for uncorrelated effects (1 | g) + (0 + x | g)."
        )
    limits.require_within(limits.DESIGN_COLUMNS, len(aliases), "Terms", "Use fewer columns.")
    _require_few_products(aliased)
    try:
        parsed = formulaic.Formula(aliased)
    except (
        FormulaicError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        StopIteration,
    ) as error:
        raise _unreadable(text, error) from None
    by_alias = {alias: expression for expression, alias in aliases.items()}
    terms = [[factor.expr for factor in term.factors if term != "1"] for term in parsed]
    if any(alias not in by_alias for term in terms for alias in term):
        raise InputError(f"A bare number in {text!r} is not a term. Put arithmetic in I(...).")
    return [tuple(by_alias[alias] for alias in term) for term in terms]


def _require_few_products(aliased: str) -> None:
    """Bound the work of expanding `*`, `:` and powers, which grows exponentially."""
    levels = [[0.0, 1.0, 1.0]]  # in each open bracket: terms so far, a product, its last factor
    for power, word in re.findall(r"(?:\*\*|\^)[ (+]*(\d+)|([()]|[^\s()]+)", aliased):
        level = levels[-1]
        if power:
            level[2] = min(level[2], 1e6) ** min(float(power), 40) + min(float(power), 1e9)
        elif word in ("*", ":", "/", "%in%"):
            level[1:] = level[1] * (level[2] + (word == "*")), 1.0
        elif word in ("(", "["):
            levels.append([0.0, 1.0, 1.0])
            limits.require_within(
                limits.FORMULA_DEPTH, len(levels) - 1, "Nested brackets", "Use fewer."
            )
        elif word in (")", "]") and len(levels) > 1:
            levels[-2][2] = level[0] + level[1] * level[2]
            levels.pop()
        elif set(word) <= set("+-"):
            level[:] = level[0] + level[1] * level[2], 1.0, 1.0
    count = max(terms + product * last for terms, product, last in levels)
    limits.require_within(
        limits.FORMULA_PRODUCTS, count, "Products of terms", "Use fewer interactions."
    )


def _unreadable(text: str, error: Exception) -> InputError:
    missing_operator = "Missing operator" in str(error)
    cause = "two terms have no operator between them" if missing_operator else "check its operators"
    return InputError(
        f"Cannot read the formula {text!r}: {cause}. Brackets must pair up, and a column name "
        "with spaces or signs goes in backticks, as in `body mass`."
    )
