"""A formula's terms as things to choose: which belong together, and which must come first."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from bayeszoo.data.terms import Terms, bare_name
from bayeszoo.errors import InputError, unknown
from bayeszoo.formula.operators import Term
from bayeszoo.formula.terms import Formula, Grouping, term_label
from bayeszoo.terms.smooth import Smooth

# The most that a search adds.
MAX_TERMS = 100


@dataclass(frozen=True)
class Choice:
    """One term, as the formula has it. A `curve` comes with its straight `parts`."""

    written: Term
    parts: tuple[Term, ...]
    curve: Smooth | None = None

    @property
    def label(self) -> str:
        return term_label(self.written)

    @cached_property
    def powers(self) -> Counter[str]:
        return sum((factor.powers for factor in self.written), Counter[str]())

    @property
    def names(self) -> set[str]:
        """All that a user may call it, with no spaces."""
        spellings = [(f.label, f.source, bare_name(f)) for f in self.written]
        orders = permutations(spellings) if len(spellings) < 5 else [tuple(spellings)]
        return {_compact(":".join(own)) for order in orders for own in zip(*order, strict=True)}


class Menu:
    """Choices are known by their positions. Group terms and offsets are in every submodel.

    Attributes:
        margins: For each choice, those that must enter before it.
        kept: Those that are in every submodel.
    """

    def __init__(self, terms: Terms, keep: str | Iterable[str]) -> None:
        self.formula = terms.formula
        self.choices = _choices(terms)
        self._owners = {frozenset(p): i for i, c in enumerate(self.choices) for p in c.parts}
        self.margins = [self._margins_of(choice) for choice in self.choices]
        for position, margins in enumerate(self.margins):
            while more := set[int]().union(*(self.margins[i] for i in margins)) - margins:
                margins |= more
            margins.discard(position)
        if not isinstance(keep, Iterable):
            raise InputError(f"keep must be a term's name or a list of them, not {keep!r}.")
        kept = {self._named(name) for name in ([keep] if isinstance(keep, str) else keep)}
        kept |= self._within([t for g in self.formula.groupings for t in g.effects.terms])
        self.kept = sorted(kept.union(*(self.margins[position] for position in kept)))

    @property
    def free(self) -> int:
        return len(self.choices) - len(self.kept)

    @property
    def fewest(self) -> int:
        """How many a search must add, for a model to have something to estimate."""
        return 0 if self.formula.intercept or self.always else 1

    @property
    def always(self) -> list[str]:
        """The names of the terms that are in every submodel."""
        return [*self.labels(self.kept), *map(_group_source, self.formula.groupings)]

    def labels(self, positions: Sequence[int]) -> list[str]:
        return [self.choices[position].label for position in positions]

    def steps_to(self, chosen: Collection[int]) -> list[frozenset[int]]:
        """Each choice that is left, together with its margins that are left."""
        left = frozenset(range(len(self.choices))).difference(chosen)
        return [left & {position, *self.margins[position]} for position in sorted(left)]

    def spelt_with(self, added: Sequence[int]) -> str:
        formula = self.formula
        assert formula.response
        parts = [_source(self.choices[position].written) for position in (*self.kept, *added)]
        parts += [offset.source for offset in formula.offsets]
        parts += map(_group_source, formula.groupings)
        right = " + ".join(parts if formula.intercept else ["0", *parts])
        return f"{formula.response.source} ~ {right or 1}"

    def columns_left_out(self, added: Sequence[int]) -> list[str]:
        used = Formula.parse(self.spelt_with(added), self.formula.columns).columns
        known = [name for _, own in self.formula.known for name in own.columns]
        return [name for name in self.formula.columns if name not in (*used, *known)]

    def _margins_of(self, choice: Choice) -> set[int]:
        """With lower powers: without x, what I(x**2) means would turn on where x has its zero."""
        if choice.curve:
            return self._within(choice.curve.fixed_parts)
        others = [] if all(factor.is_column for factor in choice.written) else self.choices
        lower = (i for i, own in enumerate(others) if not own.curve and own.powers < choice.powers)
        return self._within(choice.parts).union(lower)

    def _within(self, terms: Sequence[Term]) -> set[int]:
        """The choices that hold these terms, or any of their margins."""
        wholes = [*map(frozenset, terms)]
        return {i for part, i in self._owners.items() if any(part <= whole for whole in wholes)}

    def _named(self, name: object) -> int:
        labels = [choice.label for choice in self.choices]
        if name in labels:
            return labels.index(name)
        for position, choice in enumerate(self.choices):
            if _compact(str(name)) in choice.names:
                return position
        raise unknown("term to keep", name, labels)


def _choices(terms: Terms) -> list[Choice]:
    """A straight part that several curves share is a term of its own, and so is a curve's `by`."""
    curves = [term for term in terms.special if isinstance(term, Smooth)]
    uses = Counter(frozenset(part) for curve in curves for part in curve.fixed_parts)
    plain = {frozenset(term): term for term in terms.formula.terms}
    curved = []
    for curve in curves:
        parts = [frozenset(part) for part in curve.fixed_parts if part != (curve.by,)]
        own = tuple(plain.pop(part) for part in parts if uses[part] == 1)
        curved.append(Choice((curve.call,), own, curve))
    return [*(Choice(term, (term,)) for term in plain.values()), *curved]


def _source(term: Term) -> str:
    return ":".join(factor.source for factor in term)


def _group_source(grouping: Grouping) -> str:
    effects = [str(int(grouping.effects.intercept)), *map(_source, grouping.effects.terms)]
    return f"({' + '.join(effects)} {'|' if grouping.correlated else '||'} {_source(grouping.by)})"


def _compact(name: str) -> str:
    return name.replace(" ", "")
