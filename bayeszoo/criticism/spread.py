"""Noise that changes in size: heteroscedasticity."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.criticism.case import Case
from bayeszoo.criticism.local_fit import Column
from bayeszoo.criticism.simulation import Simulation
from bayeszoo.data.design import Design
from bayeszoo.data.hazards.baselines import TimesByBaseline
from bayeszoo.data.responses import Continuous
from bayeszoo.data.times import Times
from bayeszoo.findings import Finding, changes_interval
from bayeszoo.properties import Property

MIN_SPREAD_RATIO, MIN_CELL_ROWS = 1.3, 5


def unequal_spread(case: Case) -> Iterator[Finding]:
    """Whether the residuals' sizes differ between thirds of a number, or levels of a factor."""
    design, response, simulation = case.design, case.design.response, case.simulation
    scale = next(iter(case.outcome.family.default_scales(1.0)), None)
    has_no_scale = response.discrete and (response.names or not scale)
    if has_no_scale or (isinstance(response, Times) and response.on_hazard):
        return
    if design.formula.all_groupings:  # a small group's residuals are small for that reason alone
        simulation = Simulation(simulation.posterior, simulation.positions, pivotal=True)
    columns = [column for column in Column.all_of(simulation) if not column.names_groups]
    splits: dict[Column | None, Array] = {c: c.cells(3)[simulation.positions] for c in columns}
    fitted = np.median(simulation.replicates, axis=0)
    splits[None] = np.digitize(fitted, np.quantile(fitted, [1 / 3, 2 / 3]))
    found = {}
    for column, codes in splits.items():
        cells = pd.Series(simulation.scores).groupby(codes)
        parts = [part.to_numpy() for _, part in cells if len(part) >= MIN_CELL_ROWS]
        ratios = np.array([part.std(ddof=1) for part in parts]) / simulation.scores.std(ddof=1)
        if len(parts) < 2 or ratios.max() < MIN_SPREAD_RATIO * ratios.min():
            continue
        if (p_value := levene_p_value(parts)) < case.false_alarms / len(splits):
            # Each is taken one standard error nearer to 1, or some small cell would always matter.
            error = np.exp(1 / np.sqrt([2 * len(part) for part in parts]))
            matters = any(map(changes_interval, np.clip(1, ratios / error, ratios * error)))
            found[column] = (column is None, not matters, p_value, ratios.max() / ratios.min())
    if not found:
        return
    clearest = sorted(found, key=found.__getitem__)[:3]
    places = " and with ".join(repr(c.name) if c else "the fitted value" for c in clearest)
    remedy = _remedy(design, scale, clearest[0] or next(iter(columns), None))
    yield Finding(
        "unequal_spread",
        f"Unequal spread: the noise changes in size with {places}, by a factor of "
        f"{max(found[c][3] for c in clearest):.1f}. Intervals are then too narrow where it is "
        f"large, and too wide where it is small. {remedy}".strip(),
        note=all(is_small for _, is_small, *_ in found.values()),
    )


def levene_p_value(parts: Sequence[Array]) -> float:
    """As `scipy.stats.levene`, which is slow to import: the F test of distances from medians."""
    distances = [np.abs(part - np.median(part)) for part in parts]
    pooled = np.concatenate(distances)
    between = sum(len(part) * (part.mean() - pooled.mean()) ** 2 for part in distances)
    within = sum(len(part) * part.var() for part in distances)
    cells, spare = len(parts) - 1, len(pooled) - len(parts)
    return float(special.fdtrc(cells, spare, between / cells / (within / spare)))


def _remedy(design: Design, scale: str | None, column: Column | None) -> str:
    if isinstance(design.response, TimesByBaseline):
        return "Try strata() for that column, or another distribution."
    remedy = ""
    # Noise that ties rows together takes no formula.
    if column and scale and design.parts.have(Property.INDEPENDENT_ROWS):
        remedy = f"Give the noise a formula, as in {scale}='~ {column.term}'."
    is_plain = type(design.response) is Continuous and not design.auxiliary_arrays
    if is_plain and design.response.label in design.kinds and design.training.response.min() > 0:
        remedy += " The response's logarithm may also have a more even spread."
    return remedy.strip()
