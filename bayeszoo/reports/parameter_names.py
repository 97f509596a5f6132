"""What each parameter is, in words, from the structure of a fit's design."""

import ast
import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from bayeszoo.data.design import Design
from bayeszoo.data.terms import Terms
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import MAX_BASIS
from bayeszoo.formula.operators import Term
from bayeszoo.io.columns import level_name
from bayeszoo.models.correlation import Correlation
from bayeszoo.models.families.ordinal.unequal import WithUnequalEffects
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.properties import Property
from bayeszoo.terms.group import Grouped
from bayeszoo.terms.latent import Latent
from bayeszoo.terms.strata import strata_in

# From a column's name to what a reader is told.
type Naming = Callable[[str], str]

# A "median ratio" would be taken for the median of a ratio.
_RATIOS = {"mean ratio": "ratio of means", "median ratio": "ratio of medians"}
_WORDS = {
    "C": "{}",
    "mo": "{}",
    "I": "{}",
    "center": "{} (centred)",
    "scale": "{} (per SD)",
    "poly": "{} (polynomial)",
    **dict.fromkeys(("bs", "cr", "cc"), "{} (spline)"),
}


@dataclass(frozen=True)
class Parameter:
    """One line of a summary.

    Attributes:
        term: What it belongs to, such as a factor. The parameters of a term share their units.
        entry: Which of that term's it is, such as a level.
        reference: The level that `entry` is compared with, if the term is one factor.
        part: The class, or the family's own parameter, whose formula it is in.
        ratio: What its exponential is, such as an odds ratio, if that is a ratio.
        is_coefficient: Whether it is an intercept or a slope.
        joined: Its name, where that is more than its term and its entry.
    """

    term: str
    entry: str = ""
    reference: str = ""
    part: str = ""
    ratio: str = ""
    is_coefficient: bool = False
    joined: str = ""

    @property
    def name(self) -> str:
        entry = f"{self.entry} vs {self.reference}" if self.reference else self.entry
        name = self.joined or (f"{self.term}: {entry}" if entry else self.term)
        return f"{name} [{self.part}]" if self.part else name

    @property
    def units(self) -> str:
        """Classes share theirs, and so do components, but the formulas of two parameters do not."""
        if numbered := re.match(r"(component|membership of) \d", self.part):
            return self.term + numbered[1]
        return self.term if " vs " in self.part else self.term + self.part


class _Piece(NamedTuple):
    """One factor's part in a column of the design."""

    label: str
    name: str
    entry: str = ""
    reference: str = ""
    is_level: bool = False
    is_basis: bool = False

    @property
    def contrast(self) -> str:
        return f"{self.entry} vs {self.reference}" if self.reference else self.entry


def in_words(expression: Expression, column: Naming) -> str:
    """Such as `log(Income)`, or `Age (centred)`."""
    if expression.is_column:
        return column(expression.label)
    if expression.function in _WORDS and expression.arguments:
        return _WORDS[expression.function].format(in_words(expression.arguments[0], column))
    match expression.tree:
        case ast.BinOp(ast.Name(name), ast.Pow(), ast.Constant(2 | 3 as power)):
            return column(name) + ("²" if power == 2 else "³")
    return ast.unparse(_renamed(expression, column))


def term_in_words(term: Term, column: Naming) -> str:
    return " × ".join(in_words(factor, column) for factor in term)


def groups_in_words(term: Grouped, column: Naming) -> str:
    return term.in_words(column)


def parameters_of(outcome: Outcome, column: Naming) -> dict[str, Parameter]:
    """By label, the intercepts, the slopes, the scales of latent terms and the cutpoints."""
    found: dict[str, Parameter] = {}
    for owner in outcome.design.all_terms:
        found |= _Formula(outcome, owner, column).parameters()
    for label, boundary in zip(
        outcome.labels.get("cut", ()), outcome.coords.get("boundary", ()), strict=True
    ):
        found[label] = Parameter("Cutpoint", boundary)
    if isinstance(outcome, WithUnequalEffects):
        own = outcome.by_cutpoint
        found |= {k: replace(found[mean], part=f"above {low}") for k, (mean, low) in own.items()}
        found |= {
            k: replace(found[k], part="mean over cutpoints", ratio="") for k, _ in own.values()
        }
    found |= {x.label: Parameter(x.term, x.entry) for x in outcome.of_noise}
    if not outcome.has(Property.LINEAR_PREDICTOR):
        curve = getattr(outcome.family, "unknowns", ())
        found |= {name: Parameter(name, is_coefficient=True) for name in curve}
    return found


def ratio_name(outcome: Outcome, owner: str | None) -> str:
    """What the slopes in a parameter's formula are the logs of, or with None, those of η."""
    family = outcome.family
    if owner in family.ratios:
        return _RATIOS.get(name := family.ratios[owner][1], name)
    return f"ratio of {owner}" if owner and family.link_of(owner).name == "log" else ""


def correlations_of(model: Correlation, design: Design, column: Naming) -> dict[str, Parameter]:
    names = [term_in_words(term, column) for term in design.formula.terms]
    names = names if len(names) == len(design.labels) else list(design.labels)
    return {
        label: Parameter("Correlation", f"{names[i]} and {names[j]}")
        for label, (i, j) in model.pairs(design).items()
    }


class _Formula:
    """The linear predictor of one of a family's parameters, or with None, η."""

    def __init__(self, outcome: Outcome, owner: str | None, column: Naming) -> None:
        self._outcome, self._owner, self._column = outcome, owner, column
        self._terms: Terms = outcome.design.all_terms[owner]
        self._ending = outcome.family.label_ending(owner)
        self._part = outcome.endings(owner).get(self._ending, self._ending.removeprefix(" | "))

    def parameters(self) -> dict[str, Parameter]:
        terms, outcome = self._terms, self._outcome
        own = {"Intercept": Parameter("Intercept", is_coefficient=True)}
        for term, span in zip(terms.formula.terms, terms.layout.term_columns, strict=True):
            own |= self._columns(term, [terms.labels[i] for i in span])
        parts = outcome.endings(self._owner)
        if self._owner is None and (classes := outcome.coords.get("class")):
            parts = {
                f" | {name}": f"{name} vs {outcome.design.classes.names[0]}" for name in classes
            }
        found = {
            label + ending: replace(parameter, part=part)
            for ending, part in parts.items()
            for label, parameter in own.items()
        }
        for latent in outcome.latent[self._owner]:
            labels = [label for part in latent.labels.values() for label in part]
            found |= zip(labels, self._scales(latent), strict=False)
        return found

    @property
    def _ratio(self) -> str:
        return ratio_name(self._outcome, self._owner)

    def _columns(self, term: Term, labels: Sequence[str]) -> dict[str, Parameter]:
        """Each label that the term could have is spelt out, and those that it has are kept."""
        curves = [t for t in self._terms.special if t.is_curve]
        is_straight = any(
            set(part) == set(term) and set(part) - {t.by} for t in curves for part in t.fixed_parts
        )
        found, wanted = {}, set(labels)
        for choice in product(*([None, *self._pieces(factor, labels)] for factor in term)):
            pieces = [piece for piece in choice if piece]
            if (label := ":".join(piece.label for piece in pieces)) in wanted:
                found[label] = self._slope(pieces, is_straight)
        if (strata := strata_in(self._outcome.design)) and term == (strata.by,):
            name = f"Baseline level by {in_words(strata.by, self._column)}"
            return {k: Parameter(name, f"{p.entry} vs {p.reference}") for k, p in found.items()}
        return found

    def _pieces(self, factor: Expression, labels: Sequence[str]) -> Iterator[_Piece]:
        name, quoted = in_words(factor, self._column), f"`{factor.label}`"
        stem = quoted if factor.is_column and any(quoted in x for x in labels) else factor.label
        for term in self._terms.special:
            stem = term.relabelled.get(factor, stem)
        if levels := [level_name(x) for x in self._outcome.design.levels.get(factor, ())]:
            for level in levels:
                yield _Piece(f"{stem}[T.{level}]", name, level, levels[0])
                yield _Piece(f"{stem}[{level}]", name, level, is_level=True)
            return
        yield _Piece(stem, name)
        for k in () if factor.is_column else range(min(MAX_BASIS, len(labels)) + 2):
            yield _Piece(f"{stem}[{k}]", name, str(k), is_basis=True)

    def _slope(self, pieces: list[_Piece], is_straight: bool) -> Parameter:
        # With no intercept, a level's coefficient is its own log odds, and no comparison. One
        # part of a curve says nothing of what a unit more would do.
        is_ratio = not (
            is_straight or all(p.is_level for p in pieces) or any(p.is_basis for p in pieces)
        )
        ratio, ending = self._ratio * is_ratio, ", straight part" * is_straight
        term = " × ".join(piece.name for piece in pieces) + ending
        if len(pieces) == 1:
            return Parameter(term, pieces[0].entry, pieces[0].reference, "", ratio, True)
        entries = [piece.contrast for piece in pieces if piece.entry]
        entry = " × ".join(f"({e})" for e in entries) if entries[1:] else "".join(entries)
        joined = " × ".join(f"{p.name} ({p.contrast})" if p.entry else p.name for p in pieces)
        return Parameter(term, entry, ratio=ratio, is_coefficient=True, joined=joined + ending)

    def _scales(self, latent: Latent) -> Iterator[Parameter]:
        """In the order of its labels: the standard deviations, and then any correlations."""
        source = next((t for t in self._terms.special if t.name == latent.name), None)
        if not isinstance(latent, Grouped):
            if source and latent.title.startswith(source.label):
                level = latent.title.removeprefix(source.label).removesuffix(self._ending)
                name = in_words(source.call, self._column)
                yield Parameter(f"SD of {name}{level}", part=self._part)
                for own in latent.hyperparameters:
                    words = own.words or own.key.capitalize()
                    yield Parameter(f"{words} of {name}{level}", part=self._part)
            return
        names = {"Intercept": "intercept"}
        for term in self._terms.formula.groupings[latent.position].effects.terms:
            names |= {k: p.name for k, p in self._columns(term, latent.effects).items()}
        effects = [names.get(effect, effect) for effect in latent.effects]
        groups = groups_in_words(latent, self._column)
        for effect in effects:
            yield Parameter(f"SD of {effect} by {groups}", part=self._part)
        for i, effect in enumerate(effects):
            for other in effects[:i]:
                yield Parameter(f"Correlation of {other} and {effect} by {groups}", part=self._part)


def _renamed(expression: Expression, column: Naming) -> ast.expr:
    tree = copy.deepcopy(expression.tree)
    functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and id(node) not in functions:
            node.id = column(node.id) if node.id in expression.columns else node.id
    return tree
