"""Whether a regression fits within the levels and ranges of its predictors, and of their pairs.

A score test says whether residuals follow a column by more than chance. The size of the gap in the
worst of that column's cells then says whether it would change an answer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.case import Case
from bayeszoo.criticism.residuals import Residuals, of_location, of_shape
from bayeszoo.criticism.simulation import MAX_ROWS, Simulation
from bayeszoo.data.counterfactuals import has_levels
from bayeszoo.data.hazards.baselines import TimesByBaseline
from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.formula.expressions import quoted
from bayeszoo.io.columns import as_numbers, level_name
from bayeszoo.models.families.ordinal.model import Ordinal
from bayeszoo.observation.zeros import ZeroPart
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.properties import Property

MAX_COLUMNS, MAX_PAIRED_COLUMNS = 50, 8
# Rarer levels are tested as one, and a pair of columns with more effects than this is not tested.
MAX_LEVELS = 30
ROWS_PER_RANGE = 30
# A cell's gap matters from this many of a row's standard deviations. For a rare event that is out
# of reach, so it also matters from this change in log odds or log rate, a ratio of 1.5.
MIN_GAP, MIN_LOG_RATIO = 0.2, 0.4


@dataclass(frozen=True, eq=False)
class Column:
    """A predictor or a column of groups, on the rows of a simulation."""

    simulation: Simulation
    name: str

    @classmethod
    def all_of(cls, simulation: Simulation) -> list["Column"]:
        formula = simulation.posterior.design.formula
        names = [name for factor in formula.factors for name in factor.columns]
        distinct = list(dict.fromkeys([*names, *formula.group_columns]))[:MAX_COLUMNS]
        return [cls(simulation, k) for k in distinct if simulation.table[k].nunique() > 1]

    @cached_property
    def names_groups(self) -> bool:
        formula = self.simulation.posterior.design.formula
        in_terms = any(self.name in factor.columns for factor in formula.factors)
        return self.name in formula.group_columns and not in_terms

    @cached_property
    def has_levels(self) -> bool:
        return self.names_groups or has_levels(self.simulation.posterior.design, self.name)

    @property
    def term(self) -> str:
        """As it is written in a formula."""
        factors = self.simulation.posterior.design.levels
        is_coded = any(f.function == "C" and f.columns == [self.name] for f in factors)
        return f"C({quoted(self.name)})" if is_coded else quoted(self.name)

    @cached_property
    def basis(self) -> Array:
        """Indicators of the levels, or polynomials in the ranks, that start with a line."""
        values = self.simulation.table[self.name]
        if self.has_levels:
            codes = pd.factorize(values)[0]
            commonest = np.argsort(-np.bincount(codes), kind="stable")
            return (codes[:, None] == commonest[: min(MAX_LEVELS, len(commonest) - 1)]) * 1.0
        ranks = pd.Series(as_numbers(values)).rank().to_numpy()
        degree = min(len(np.unique(ranks)) - 1, 3 if len(ranks) < 100 else 5)
        return np.polynomial.legendre.legvander(2 * ranks / len(ranks) - 1, degree)[:, 1:]

    def cells(self, ranges: int) -> Array:
        """For every training row, its level, or which of so many equally full ranges it is in."""
        values = self.simulation.posterior.design.used[self.name]
        if self.has_levels or values.nunique() <= ranges:
            return pd.factorize(values)[0]
        numbers = as_numbers(values)
        return np.digitize(numbers, np.quantile(numbers, np.arange(1, ranges) / ranges))

    def in_words(self, positions: Array) -> str:
        values = self.simulation.posterior.design.used[self.name].iloc[positions]
        if self.has_levels:
            return f"{self.name} is {level_name(values.iloc[0])!r}"
        form = "{:%Y-%m-%d}" if values.dtype.kind == "M" else "{:.5g}"
        ends = dict.fromkeys(map(form.format, (values.min(), values.max())))
        return f"{self.name} is {' to '.join(ends)}"


@dataclass(frozen=True, eq=False)
class _Test:
    """Of one set of residuals against one column, or against the interaction of two."""

    columns: tuple[Column, ...]
    residuals: Residuals
    kind: str = "location"

    @property
    def simulation(self) -> Simulation:
        return self.columns[0].simulation

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def p_value(self) -> float:
        nuisance, basis = np.ones((len(self.simulation.rows), 1)), self.columns[0].basis
        if len(self.columns) == 2:
            one, other = (c.basis if c.has_levels else c.basis[:, :1] for c in self.columns)
            if one.shape[1] * other.shape[1] >= MAX_LEVELS:
                return 1.0
            nuisance = np.hstack([nuisance, *(column.basis for column in self.columns)])
            basis = (one[:, :, None] * other[:, None]).reshape(len(one), -1)
        return _score_test(self.simulation, self.residuals, basis, nuisance)

    @cached_property
    def worst_cell(self) -> tuple[bool, float, Array]:
        """Whether its gap matters, that gap in standard errors, and its rows' positions."""
        simulation, variance = self.simulation, self.residuals.variance
        weights, ranges = simulation.rows.multiplicity, 3
        if len(self.columns) == 1:
            ranges = int(np.clip(len(weights) // ROWS_PER_RANGE, 3, 10))
        every = np.zeros(len(simulation.posterior.design.training), int)
        for column in self.columns:
            cells = column.cells(ranges)
            every = pd.factorize(every * (cells.max() + 1) + cells)[0]

        def totals(values: Array | float) -> Array:
            return np.bincount(every[simulation.positions], weights * values)

        # A gap that all cells share is another check's to find.
        values = self.residuals.values
        gaps = np.abs(totals(values - variance * (weights @ values) / (weights @ variance)))
        errors = gaps / np.sqrt(totals(weights * (variance + values**2) / 2) + 1e-12)
        least = np.minimum(
            MIN_GAP * np.sqrt(totals(variance) * totals(1.0)), MIN_LOG_RATIO * totals(variance)
        )
        if self.kind == "times":  # the early and the late gap add up in a survival curve
            least /= 2
        # A small cell's gap may be chance, unless it is the one that the test has found.
        matters = (gaps > least) & (errors >= min(2, errors.max()))
        worst = np.lexsort([errors, matters])[-1]
        return bool(matters[worst]), float(errors[worst]), np.flatnonzero(every == worst)

    def in_words(self) -> str:
        """The worst cell's figures, from all its rows and not only those that were tested."""
        posterior, positions = self.simulation.posterior, self.worst_cell[2]
        place = " and ".join(column.in_words(positions) for column in self.columns)
        if not posterior.has(Property.FULL_DISTRIBUTION):  # its share is that of the whole table
            is_inside = np.isin(self.simulation.positions, positions)
            words = self.residuals.in_words(self.simulation.rows.multiplicity * is_inside)
        else:
            cell = Simulation(posterior, self.simulation.rng(4).permutation(positions)[:MAX_ROWS])
            every = [*of_location(cell), *(residuals for _, residuals in of_shape(cell))]
            same = next(r for r in every if r.subject == self.residuals.subject)
            words = same.in_words(cell.rows.multiplicity)
        return f"Where {place}, {words}."


def local_fit(case: Case) -> Iterator[Finding]:
    """A column that one finding names is left out of the next, which it would also set off."""
    posterior, simulation, level = case.posterior, case.simulation, case.false_alarms / 3
    if not posterior.has(Property.RANDOM_SAMPLE):  # the tests weight the rows themselves
        simulation = Simulation(posterior, posterior.some_rows(MAX_ROWS))
    columns = Column.all_of(simulation)
    location = [residuals for residuals in of_location(simulation) if residuals.variance.any()]

    curved = _failed([_Test((c,), r) for c in columns if not c.has_levels for r in location], level)
    yield from _finding("missed_curve", curved, _missed_curve)
    columns = [c for c in columns if all(c not in test.columns for test in curved)]

    free = [c for c in columns if c.has_levels and not _fits_each_level(posterior, c)]
    tests = [_Test((c,), r) for c in free for r in location]
    # A share that the whole table misses has a finding, and a remedy, of its own.
    shapes = [(kind, r) for kind, r in of_shape(simulation) if _fits_overall(simulation, r, level)]
    tests += [_Test((c,), r, kind) for c in columns for kind, r in shapes]
    yield from _finding("local_misfit", _failed(tests, level), _local_misfit)

    pairs = combinations(columns[:MAX_PAIRED_COLUMNS], 2)
    crossed = _failed([_Test(pair, r) for pair in pairs for r in location], level)
    yield from _finding("missed_interaction", crossed, _missed_interaction)


def _score_test(
    simulation: Simulation, residuals: Residuals, basis: Array, nuisance: Array
) -> float:
    """The p-value of Uᵀ V⁻¹ U, where U = Σ w b r and b is what `nuisance` leaves of `basis`.

    The sandwich V = Σ w² r² b bᵀ allows for unequal spread, or in a survey for its design. But it
    is too small where a rare event never came, and where the fit follows each row closely, so the
    test must also pass with V halfway to the model's own. That V ignores the fitting of the
    parameters, which can only make U vary less.
    """
    design, weights = simulation.posterior.design, simulation.rows.multiplicity
    root = np.sqrt(weights)[:, None]
    known = linalg.orth(root * nuisance)
    directions, sizes, _ = linalg.svd(root * basis - known @ (known.T @ (root * basis)), False)
    basis = directions[:, sizes > 1e-6 * root.max()] / root
    values, variance = residuals.values / residuals.unit, residuals.variance / residuals.unit**2
    values = values - np.average(values, weights=weights)
    variance *= max(1.0, (weights @ values**2) / (weights @ variance))
    influences, count = basis * values[:, None], basis.shape[1]
    freedom = min(design.sampling.degrees_of_freedom, 1e9)
    if not count or freedom < count + 1:
        return 1.0
    if simulation.posterior.has(Property.RANDOM_SAMPLE):
        sandwich = influences.T @ influences
    else:
        on_every_row = np.zeros((len(design.training), count))
        on_every_row[simulation.positions] = influences
        sandwich = design.sampling.covariance(on_every_row)
    halfway = (sandwich + basis.T * (weights**2 * variance) @ basis) / 2
    score = weights @ influences
    statistic = min(score @ np.linalg.pinv(v, hermitian=True) @ score for v in (sandwich, halfway))
    # Hotelling's T², as a survey's V rests on few clusters.
    spare = freedom - count + 1
    return float(special.fdtrc(count, spare, max(statistic, 0) * spare / (freedom * count)))


def _fits_overall(simulation: Simulation, residuals: Residuals, level: float) -> bool:
    weights = simulation.rows.multiplicity
    error = np.sqrt(weights**2 @ residuals.variance)
    is_near = abs(weights @ residuals.values) < -special.ndtri(level) * error
    return bool(error and (is_near or not simulation.posterior.has(Property.RANDOM_SAMPLE)))


def _fits_each_level(posterior: FormulaPosterior, column: Column) -> bool:
    """Whether the main formula gives each of the column's levels a location of its own."""
    lone = [term[0] for term in posterior.design.formula.terms if len(term) == 1]
    is_term = any(factor.columns == [column.name] and factor.function != "mo" for factor in lone)
    return column.names_groups or (is_term and posterior.has(Property.LINEAR_PREDICTOR))


def _failed(tests: Sequence[_Test], level: float) -> list[_Test]:
    """Worst first. All the tests of one finding share its level."""
    failed = [test for test in tests if test.p_value < level / len(tests)]
    return sorted(failed, key=lambda test: test.worst_cell[:2], reverse=True)


def _finding(
    code: str, failed: Sequence[_Test], describe: Callable[[Sequence[_Test]], str]
) -> Iterator[Finding]:
    if failed:
        large = [test for test in failed if test.worst_cell[0]]
        yield Finding(code, describe(large or failed), note=not large)


def _names(tests: Sequence[_Test]) -> list[str]:
    return list(dict.fromkeys(name for test in tests for name in test.names))


def _missed_curve(failed: Sequence[_Test]) -> str:
    worst = failed[0]
    posterior, (name,) = worst.simulation.posterior, worst.names
    is_plain = any(f.is_column and f.label == name for f in posterior.design.formula.factors)
    remedy = f"Put s() around that column{', or try a logarithm' * is_plain}."
    if not posterior.has(Property.LINEAR_PREDICTOR):
        remedy = "Try another curve."
    elif not posterior.has(Property.ONE_COMPONENT):  # which rules out smooths
        remedy = f"Give the components a curve in it, as with bs({quoted(name)}, df=4)."
    elif own := [t for t in posterior.design.terms.special if t.is_curve and name in t.columns]:
        sized = (t.function for t in own if "k" in t.evaluation.signature.parameters)
        remedy = f"Give its {next(sized, 's')}() a larger k."
    return (
        f"Missed curve: the residuals rise and fall along {listing(_names(failed), 5)}. "
        f"{worst.in_words()} The intervals do not allow for that. {remedy}"
    )


def _local_misfit(failed: Sequence[_Test]) -> str:
    worst = failed[0]
    posterior, (column,) = worst.simulation.posterior, worst.columns
    name = quoted(column.name)
    if worst.kind == "classes":
        remedy = "One slope cannot move all the classes as the data do. Use Softmax."
        model, design = posterior.model, posterior.design
        if isinstance(model, Ordinal) and (terms := model.unequal_with(design, column.name)):
            remedy = f"Give it an effect at each cutpoint, with unequal={terms!r}, or use Softmax."
    elif worst.kind == "zeros" and (outcome := posterior.outcome) and outcome.family.zero_kinds:
        term = f"(1 | {name})" if column.names_groups else column.term
        own = posterior.design.all_terms.get("zero")
        if own and not column.has_levels and column.name in own.formula.predictor_columns:
            term = f"s({name})"
        given = (layer.title for layer in outcome.observation.layers if isinstance(layer, ZeroPart))
        setting = next(given, outcome.family.zero_kinds[0])
        remedy = f"Let the chance of a zero follow it, as in {setting}='~ {term}'."
    elif worst.kind == "times" and isinstance(posterior.design.response, TimesByBaseline):
        remedy = "Its effect changes over time. Try strata() for it, or another distribution."
    elif worst.kind == "times":
        remedy = (
            f"Its effect changes over time. Try scale='~ {column.term}', or another distribution."
        )
    elif worst.kind != "location":
        remedy = "Give the noise a formula, or try another family."
    elif not posterior.has(Property.LINEAR_PREDICTOR):
        remedy = "Let a parameter of the curve vary with it."
    else:
        remedy = f"Give each level an effect of its own in the main formula, with C({name})."
    names = _names([test for test in failed if test.kind == worst.kind])
    return f"Misfit within {listing(names, 5)}. {worst.in_words()} {remedy}"


def _missed_interaction(failed: Sequence[_Test]) -> str:
    worst = failed[0]
    one, other = sorted(worst.columns, key=lambda column: column.names_groups)
    if not worst.simulation.posterior.has(Property.LINEAR_PREDICTOR):
        remedy = "Try another curve, or let more of its parameters vary."
    elif one.names_groups:
        remedy = f"Add (1 | {one.term}:{other.term})."
    elif other.names_groups:
        remedy = f"Let it vary between the groups, with ({one.term} | {other.term})."
    else:
        remedy = f"Add {one.term}:{other.term}."
    others = list(dict.fromkeys(":".join(test.names) for test in failed))[1:]
    return (
        f"Missed interaction: the effect of {one.name!r} depends on {other.name!r}. "
        f"{worst.in_words()} One effect is then only an average. {remedy}"
        + (f" The same holds for {listing(others, 4)}." if others else "")
    )
