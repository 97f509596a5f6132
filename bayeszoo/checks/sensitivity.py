"""How far an answer moves when the priors do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo._support.display import Tabular
from bayeszoo._support.process_settings import computation
from bayeszoo._support.text import interval, percent
from bayeszoo.checks import other_priors
from bayeszoo.checks.other_priors import Alternative
from bayeszoo.diagnostics.intervals import check_probability, quantiles
from bayeszoo.errors import InputError, listing, warn
from bayeszoo.figures.canvas import BLUE, GREY, INK, Figure, panels, plain
from bayeszoo.figures.forest import print_ends
from bayeszoo.fitting import Fit, JointFit, PyMCFit, inside, posterior_of
from bayeszoo.formula.hypotheses import Hypothesis
from bayeszoo.inference.sampling import warn_unless_ok
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.labelled_draws import labelled_draws
from bayeszoo.posterior.own.posterior import OwnPosterior

FITTED = "as fitted"
WIDTHS = {"half the width": 0.5, "twice the width": 2.0}
POWERS = {"power 2 (stronger)": 2.0, "power 1/2 (weaker)": 0.5}

type Alternatives = dict[str, Alternative[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Tabular):
    """The result of `sensitivity`.

    Attributes:
        table: A line for each set of priors: the posterior median as `estimate`, `lower`, `upper`,
            and `p_positive` or a claim's `probability`. `method` is how the line was got, and
            `pareto_k` and `ess` are of the weights that were tried. Any `doubt` comes last.
        quantity: What the estimates are of, or None for a claim about several quantities.
        prob: The probability inside each interval.
        notes: What the lines mean, and any reasons to doubt them.
    """

    table: pd.DataFrame
    quantity: str | None
    prob: float
    notes: list[str]

    def plot(self) -> Figure:
        """Each line's interval on one axis, or else the claim's probability."""
        table = self.table
        figure, (axis,) = panels(height=0.9 + 0.3 * len(table))
        positions, colours = np.arange(len(table)), [INK] + [BLUE] * (len(table) - 1)
        if self.quantity is None:
            axis.scatter(table["probability"], positions, c=colours, s=18, clip_on=False)
            axis.set(xlim=(0, 1), xlabel="probability of the claim")
        else:
            axis.hlines(positions, table["lower"], table["upper"], colours, linewidth=2)
            axis.scatter(table["estimate"], positions, c=colours, s=18, zorder=3)
            low, high = axis.get_xlim()
            if 2 * low - high < 0 < 2 * high - low:
                axis.axvline(0, color=GREY, linewidth=0.8)
            axis.set_xlabel(f"{plain(self.quantity, 50)}, with {percent(self.prob)} intervals")
            ends = table[["lower", "upper", "estimate"]].to_numpy()
            print_ends(axis, positions, [interval(*line) for line in ends])
        axis.set_yticks(positions, [plain(name, 30) for name in table.index])
        axis.set_ylim(len(table) - 0.5, -0.5)
        return figure


@computation
def sensitivity(
    fit: Fit | JointFit | PyMCFit,
    text: str,
    *,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    prob: float = 0.95,
) -> Sensitivity:
    """One answer under the fit's priors, at half and at twice their width, and under others.

    The draws are reweighted where that is reliable, and otherwise the model is fitted again. A PyMC
    model's priors have no known width, so they are raised to the powers 2 and 1/2.

    Args:
        text: A quantity or a claim, as `hypothesis` takes it.
        priors: By the name of a further line, the settings that take the place of the model's own.
        prob: The probability inside each interval.

    Warns:
        VerdictWarning: If a line has a doubt.

    Example:
        ```python
        fit = bz.fit(bz.Linear("Sales ~ Price + US"), bz.dataset("carseats"), seed=1)
        sceptical = {"coefficients": {"US": bz.Prior("Normal", mu=0, sigma=0.2)}}
        bz.sensitivity(fit, "`US[T.Yes]`", priors={"sceptical": sceptical})
        ```
    """
    check_probability(prob)
    posterior: Posterior = inside(fit) if isinstance(fit, PyMCFit) else posterior_of(fit)
    hypothesis = Hypothesis.parse(text, labelled_draws(posterior))
    warn_unless_ok(posterior.sampling_verdict)
    if isinstance(posterior, OwnPosterior):
        lines, notes = _power_scaled(posterior, priors)
    else:
        assert isinstance(posterior, FormulaPosterior)
        lines, notes = _varied(posterior, priors)
    records, reasons = {}, dict[str, str]()
    for name, line in lines.items():
        records[name], trouble = _record(hypothesis, line, prob)
        if doubt := _failure(line) or trouble:
            records[name]["doubt"] = doubt[0]
            reasons.setdefault(doubt[0], f"{doubt[1]} [{doubt[0]}]")
    table = pd.DataFrame.from_dict(records, "index").rename_axis("priors")
    if reasons:
        table["doubt"] = table["doubt"].fillna("")
        warn(f"Doubt {listing(table.index[table['doubt'] != ''])}. {' '.join(reasons.values())}")
    notes = [_reading(hypothesis, prob), *notes, *(f"Doubt: {r}" for r in reasons.values())]
    return Sensitivity(table, hypothesis.subject, prob, notes)


def by_width(posterior: FormulaPosterior) -> Alternatives:
    """The fit, and its posterior at each of the `WIDTHS`. Ask for it through `posterior.once`."""
    others = {name: other_priors.at_width(posterior, factor) for name, factor in WIDTHS.items()}
    lines = {name: other_priors.under(posterior, other) for name, other in others.items()}
    return {FITTED: Alternative(posterior), **lines}


def _figures(values: Array, prob: float) -> dict[str, float]:
    found = np.r_[quantiles(values, np.array([1, 1 - prob, 1 + prob]) / 2), np.mean(values > 0)]
    found[~np.isfinite(found) | (np.isnan(values).mean() > (1 - prob) / 2)] = np.nan
    return dict(zip(("estimate", "lower", "upper", "p_positive"), found.tolist(), strict=True))


def _failure(line: Alternative[Any]) -> tuple[str, str] | None:
    """The code and the reason, if its draws cannot be trusted."""
    if line.posterior.sampling_verdict.ok:
        return None
    return "unstable", "The draws under these priors failed their checks. Fit with more draws."


def _record(
    hypothesis: Hypothesis, line: Alternative[Any], prob: float
) -> tuple[dict[str, Any], tuple[str, str] | None]:
    draws = labelled_draws(line.posterior)
    if lost := [label for label in hypothesis.labels if label not in draws]:
        raise InputError(f"Under one of these priors, {listing(lost)} is no longer a parameter.")
    values = hypothesis.values(draws)
    values = np.full(line.posterior.count, np.nan) if values is None else values
    record: dict[str, Any] = _figures(line.resampled(values), prob)
    if hypothesis.is_claim:
        del record["p_positive"]
        record["probability"] = np.average(hypothesis.holds(draws), weights=line.weights)
    record |= {"method": line.method, "pareto_k": line.pareto_k, "ess": line.ess}
    return record, hypothesis.trouble(draws, prob, line.weights)


def _varied(posterior: FormulaPosterior, priors: object) -> tuple[Alternatives, list[str]]:
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must be like {{'name': {{settings}}}}, not {priors!r}.")
    given = {str(name): settings for name, settings in (priors or {}).items()}
    if taken := given.keys() & {FITTED, *WIDTHS}:
        raise InputError(f"The result has a line {listing(taken)} of its own. Rename yours.")
    other_priors.require_regression(posterior)
    others = {name: other_priors.with_settings(posterior, own) for name, own in given.items()}
    lines = posterior.once(by_width) | {
        name: other_priors.under(posterior, other) for name, other in others.items()
    }
    kept = other_priors.unwidened(posterior)
    note = f"Priors with no width of their own stay as they are: those of {listing(kept, 5)}."
    return lines, [note] if kept else []


def _power_scaled(posterior: OwnPosterior, priors: object) -> tuple[Alternatives, list[str]]:
    if priors:
        raise InputError(
            "A PyMC model has no settings to replace. Build it with the other priors, fit it, and "
            "ask bz.hypothesis of each fit."
        )
    if not (names := other_priors.top_level(posterior)):
        raise InputError("Power-scaling needs a continuous parameter with a prior of its own.")
    lines = {name: other_priors.to_power(posterior, power) for name, power in POWERS.items()}
    note = f"Power-scaling raises the prior densities of {listing(names)} to a power."
    return {FITTED: Alternative(posterior), **lines}, [note]


def _reading(hypothesis: Hypothesis, prob: float) -> str:
    sentences = []
    if hypothesis.subject:
        figures = f"posterior medians with {percent(prob)} intervals"
        sentences.append(f"Estimates of {hypothesis.subject}, as {figures}.")
    if hypothesis.is_claim:
        sentences.append(f"The probability is that {hypothesis.text}.")
    else:
        sentences.append("p_positive is the probability of being above 0.")
    return " ".join(sentences)
