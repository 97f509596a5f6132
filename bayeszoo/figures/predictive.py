"""Predictive checks: the observed responses against those that the model simulates."""

from functools import partial

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.data.responses import Classes, Counts, Response
from bayeszoo.data.times import Times
from bayeszoo.figures.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Drawing,
    Figure,
    legend,
    panels,
    plain,
    wrapped,
)
from bayeszoo.figures.smoothing import bandwidth, smooth_density
from bayeszoo.figures.survival import kaplan_meier_check

# A rootogram has a mark for every count, which stops being readable beyond this.
MAX_ROOTOGRAM_COUNT = 60
# With fewer different counts or chances, a rootogram or a calibration curve would show nothing.
MIN_DISTINCT = 4


def predictive_check(response: Response, observed: Array, replicated: Array) -> tuple[Drawing, str]:
    """The check that suits the response, and a caption. `replicated` is (draw, row)."""
    how_often = "How often each value occurs in the data, and in 95% of simulated tables"
    if _has_few_values(response, observed, replicated):
        return partial(_frequencies, response, observed, replicated), f"{how_often}."
    if isinstance(response, Classes):
        return partial(_calibration, response, observed, replicated), (
            "Calibration: among rows given some probability of a class, the share that are in it. "
            "The line should stay near the diagonal, in the band of 95% of simulated tables."
        )
    if isinstance(response, Times):
        return partial(kaplan_meier_check, response, observed, replicated), (
            "The data's Kaplan–Meier curve, and those of tables that the model simulates and that "
            "are censored as the data were. It should look like one of them."
        )
    if isinstance(response, Counts) and observed.max() <= MAX_ROOTOGRAM_COUNT:
        drawing = partial(_rootogram, response, observed, replicated)
        return drawing, f"{how_often}, on a square-root scale."
    return _distributions(response, observed.astype(float), replicated[:40].astype(float))


def rank_uniformity(ranks: Array, p_values: Array, p_value: float, level: float) -> Figure:
    """The ranks' cumulative distribution less the uniform. If they fail, it marks where.

    Args:
        p_values: Of each rank, in rising order.
        p_value: Of them all.
    """
    figure, (axis,) = panels(height=2.6)
    ranks, order = np.sort(ranks), np.arange(1, len(ranks) + 1)
    excess = order / len(ranks) - ranks
    axis.axhline(0, color=GREY, linestyle="--")
    axis.plot([0, *ranks, 1], [0, *excess, 0], color=BLUE)
    if p_value < level:
        is_odd = p_values < level
        axis.plot(ranks[is_odd], excess[is_odd], ".", color=ORANGE, markersize=4)
    # No closer than the Dvoretzky–Kiefer–Wolfowitz bound, or chance would look like a fault.
    reach = max(1.3 * np.sqrt(np.log(2 / level) / (2 * len(ranks))), 1.05 * np.abs(excess).max())
    axis.set(xlabel="rank within the prediction", ylabel="excess share of rows")
    axis.set_ylim(-reach, reach)
    axis.set_title("p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}")
    return figure


def prior_spread(response: Response, observed: Array, simulated: Array) -> Figure:
    """Cumulative distributions, which stay readable however wide a prior is."""
    if isinstance(response, Times):
        return kaplan_meier_check(response, observed, simulated)
    figure = _cumulative(response, observed, simulated[:60], "simulated from the prior")
    if isinstance(response, Counts):
        figure.axes[0].set_xscale("symlog", linthresh=1)
    return figure


def prior_alone(response: Response, simulated: Array) -> Figure:
    """With nothing observed: some of the simulated tables, and all of them pooled."""
    if isinstance(response, Classes):
        return _class_shares(response, simulated)
    pooled = np.quantile(simulated, np.linspace(0, 1, 1001)[1:-1], method="nearest")
    figure = _cumulative(response, pooled, simulated[:60], "one simulated table", "all tables")
    # The tails of a wide prior would leave the rest no more than a line.
    (axis,), (low, high) = figure.axes, pooled[[4, -5]]
    if isinstance(response, Counts) and high > MAX_ROOTOGRAM_COUNT:
        axis.set_xscale("symlog", linthresh=1)
    elif low > 0 and high > 100 * low:
        axis.set_xscale("log")
    if low < high:
        scale = axis.xaxis.get_transform()
        ends = scale.transform(np.array([low, high], float))
        axis.set_xlim(*scale.inverted().transform(ends + np.ptp(ends) * np.array([-0.04, 0.04])))
    return figure


def _class_shares(response: Classes, simulated: Array) -> Figure:
    figure, (axis,) = panels(height=3.0)
    codes = np.arange(len(response.levels))
    shares = [(simulated == code).mean(axis=1) for code in codes]
    ends = np.quantile(shares, [0.025, 0.975, 0.25, 0.75, 0.5], axis=1)
    size = min(10, 220 / len(codes))
    wide = axis.vlines(codes, *ends[:2], color=BLUE, alpha=0.3, linewidth=size)
    narrow = axis.vlines(codes, *ends[2:4], color=BLUE, linewidth=size)
    (middle,) = axis.plot(codes, ends[4], "_", color=INK, markersize=2 * size, markeredgewidth=2)
    axis.set(xlabel=wrapped(response.label, 70), ylabel="share of rows", ylim=(0, 1))
    axis.set_xticks(codes, [plain(name, 14) for name in response.names])
    axis.set_xlim(-0.5, codes[-1] + 0.5)
    legend(figure, {"95% of simulated tables": wide, "half of them": narrow, "median": middle})
    return figure


def _cumulative(
    response: Response, observed: Array, simulated: Array, source: str, bold: str = "observed"
) -> Figure:
    figure, (axis,) = panels(height=3.0)
    # Not with `compress`, which puts a step of tied values at the height of its first.
    for values in simulated:
        axis.ecdf(values, color=BLUE, alpha=0.25, linewidth=0.8)
    seen = axis.ecdf(observed, color=INK, linewidth=2)
    axis.set(xlabel=wrapped(response.label, 70), ylabel="share of rows at or below")
    if isinstance(response, Classes):
        axis.set_xticks(range(len(response.levels)), [plain(name, 14) for name in response.names])
    legend(figure, {bold: seen, source: BLUE})
    return figure


def _has_few_values(response: Response, observed: Array, replicated: Array) -> bool:
    if isinstance(response, Classes):
        chances = ((replicated == k).mean(axis=0) for k in _shown_classes(response, observed))
        return min((len(np.unique(chance)) for chance in chances), default=0) < MIN_DISTINCT
    if isinstance(response, Counts) and observed.max() <= MAX_ROOTOGRAM_COUNT:
        return len(np.unique(observed)) < MIN_DISTINCT or np.ptp(replicated) < MIN_DISTINCT - 1
    return False


def _frequencies(response: Response, observed: Array, replicated: Array) -> Figure:
    least, most = np.quantile(replicated, [0.005, 0.995], method="nearest")
    end = min(max(most, observed.max()), MAX_ROOTOGRAM_COUNT)
    values = np.union1d(np.arange(min(least, observed.min()), end + 1), observed).astype(int)
    simulated = [np.count_nonzero(replicated == value, axis=1) for value in values]
    figure, (axis,) = panels(height=3.0)
    ends = np.quantile(simulated, [0.025, 0.975], axis=1)
    size = min(6, 220 / len(values))
    ranges = axis.vlines(values, *ends, color=BLUE, alpha=0.5, linewidth=size)
    counts = [(observed == value).sum() for value in values]
    (seen,) = axis.plot(values, counts, "o", color=INK, markersize=0.8 * size, clip_on=False)
    axis.set(
        xlabel=wrapped(response.label, 70), ylabel="rows", xlim=(values[0] - 0.5, values[-1] + 0.5)
    )
    axis.locator_params(integer=True)
    if response.names:
        axis.set_xticks(values, [plain(response.names[value], 14) for value in values])
    legend(figure, {"observed": seen, "simulated": ranges})
    return figure


def _rootogram(response: Response, observed: Array, replicated: Array) -> Figure:
    figure = _frequencies(response, observed, replicated)
    (axis,) = figure.axes
    axis.set_ylim(0, 1.1 * axis.get_ylim()[1])
    axis.set_yscale("function", functions=(lambda count: np.sqrt(np.abs(count)), np.square))
    ticks = (0, 1, 5, 10, 25, 50, 100, 250, 500, 1000, 2000, 3000)
    top = axis.get_ylim()[1]
    axis.set_yticks([tick for tick in ticks if not tick or top / 150 < tick <= top])
    return figure


def _distributions(response: Response, observed: Array, replicated: Array) -> tuple[Drawing, str]:
    # Heavy tails would otherwise stretch the axis until the data are a spike.
    margin = np.ptp(observed) or np.ptp(np.quantile(replicated, [0.05, 0.95])) or 1.0
    shown = np.clip(replicated, observed.min() - margin, observed.max() + margin)
    caption = (
        f"distribution of the response in the data and in {len(shown)} tables simulated by the "
        "model. The data should look like one of them."
    )
    # A smooth density would hide a pile at one value, such as zero or a limit.
    counts = np.unique(observed, return_counts=True)[1]
    if len(counts) < 10 or max(counts[0], counts[-1]) > max(0.03 * len(observed), 4):
        drawing = partial(_cumulative, response, observed, shown, "simulated")
        return drawing, f"The cumulative {caption}"
    return partial(_densities, response, observed, shown), f"The {caption}"


def _densities(response: Response, observed: Array, replicated: Array) -> Figure:
    """All are smoothed alike, or the curves of equal distributions would differ."""
    from matplotlib.collections import LineCollection

    figure, (axis,) = panels(height=3.0)
    width = bandwidth(observed)
    curves = [smooth_density(v, v.min(), v.max(), width) for v in filter(np.ptp, replicated)]
    lines = [np.column_stack(curve) for curve in curves]
    axis.add_collection(LineCollection(lines, colors=BLUE, alpha=0.25, linewidths=0.8))
    curve = smooth_density(observed, observed.min(), observed.max(), width)
    (seen,) = axis.plot(*curve, color=INK, linewidth=2)
    axis.set(xlabel=wrapped(response.label, 70), yticks=[], ylim=(0, None))
    legend(figure, {"observed": seen, "simulated": BLUE})
    return figure


def _shown_classes(response: Classes, observed: Array) -> list[int]:
    codes = [1] if len(response.levels) == 2 else np.argsort(-np.bincount(observed))[:9].tolist()
    return sorted(code for code in codes if (observed == code).any())


def _calibration(response: Classes, observed: Array, replicated: Array) -> Figure:
    codes = _shown_classes(response, observed)
    figure, axes = panels(len(codes), columns=3, height=3.0 if len(codes) == 1 else 2.3)
    for axis, code in zip(axes, codes, strict=True):
        chances, (share, *simulated) = _isotonic_shares(np.vstack([observed, replicated]) == code)
        band = np.quantile(simulated, [0.025, 0.975], axis=0)
        axis.fill_between(chances, *band, color=BLUE, alpha=0.25, linewidth=0)
        axis.plot(chances[[0, -1]], chances[[0, -1]], color=GREY, linestyle="--")
        axis.plot(chances, share, color=BLUE)
        title = wrapped(f"{response.label} = {response.names[code]}", 26 if codes[1:] else 60)
        axis.set_title(title)
        axis.set(xlabel="predicted probability", ylabel="observed share")
    return figure


def _isotonic_shares(is_in: Array) -> tuple[Array, Array]:
    """The distinct predicted chances, and for each table the rising curve nearest to its shares.

    The first table is the data, and the others, which are simulated, give the chances.
    """
    chances = is_in[1:].mean(axis=0)
    order = np.argsort(chances)
    distinct, starts, sizes = np.unique(chances[order], return_index=True, return_counts=True)
    counts = np.add.reduceat(is_in.take(order, axis=1), starts, axis=1, dtype=int).ravel()
    # Adjacent violators are pooled in all tables at once. SciPy takes one, and is slow to import.
    firsts, sizes = np.arange(len(counts)), np.tile(sizes, len(is_in))
    while True:
        stays = (np.diff(counts / sizes, prepend=0) > 0) | (firsts % len(distinct) == 0)
        if stays.all():
            lengths = np.diff(firsts, append=len(is_in) * len(distinct))
            return distinct, np.repeat(counts / sizes, lengths).reshape(len(is_in), -1)
        kept = np.flatnonzero(stays)
        firsts = firsts[kept]
        counts, sizes = np.add.reduceat(counts, kept), np.add.reduceat(sizes, kept)
