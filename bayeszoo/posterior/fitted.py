"""A model, its Design and its draws: the inside of a `Fit`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.utils import replace_rvs_by_values

from bayeszoo._support.arrays import Array, evenly_spaced
from bayeszoo._support.refitter import one_fit
from bayeszoo._support.runtime import blocks
from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.intervals import with_priors_part
from bayeszoo.diagnostics.loo import LeftOut
from bayeszoo.errors import InputError
from bayeszoo.findings import Verdict
from bayeszoo.graphs.graph import Graph
from bayeszoo.graphs.problem import Problem
from bayeszoo.inference.sampling import Options, solve
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import outcome_of
from bayeszoo.models.joint.model import Joint
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.posterior.base import Pointwise, Posterior
from bayeszoo.posterior.left_out_rows import LeftOutRows
from bayeszoo.posterior.normal_terms import NormalTerms
from bayeszoo.predictor import Predictor
from bayeszoo.properties import Parts, Property
from bayeszoo.terms.group import Grouped

BLOCK_ELEMENTS = 2**17
ONE_STEP_AHEAD = (
    "With ar(), each row is scored one step ahead, from earlier rows, by parameters that the "
    "later rows also informed. That does not measure longer forecasts, or new series: for those, "
    "use bz.cross_validate."
)


def require_one_response(model: object) -> None:
    if isinstance(model, Joint):
        raise InputError(
            f"This takes a model of one response. Pick one, as in model[{model.responses[0]!r}]."
        )


def design_for(model: Model, data: object) -> Design:
    require_one_response(model)
    if not isinstance(model, Model):
        hint = " Call its own fit(data)." if hasattr(model, "fit") else ""
        raise InputError(f"Expected a model such as bz.Linear('y ~ x'), not {model!r}.{hint}")
    return model.design(data)


def checked_draws(
    model: Model, design: Design, rows: Rows, options: Options
) -> tuple[xr.DataTree, Verdict]:
    with one_fit(model):
        idata, verdict = solve(model.problem(design, rows), options)
    fatal = model.fatal_findings(design, model.draws_in(idata))
    return idata, Verdict((*verdict.findings, *fatal))


@dataclass(frozen=True, eq=False)
class FormulaPosterior(Posterior):
    """The posterior of one of the zoo's models, which can also predict for the rows of a table.

    This one is of a true likelihood, a random sample and one complete table. `kinds.py` picks the
    subclass for any other.
    """

    model: Model
    design: Design

    # What a report says of the intervals, beyond their kind.
    interval_note = ""

    @classmethod
    def sample(cls, model: Model, design: Design, rows: Rows, options: Options) -> Self:
        idata, verdict = checked_draws(model, design, rows, options)
        return cls(idata, options, verdict, model, design)

    def restored(self) -> Self:
        """With whatever sampling had added to the design, which a saved fit keeps in its state."""
        return self

    def problem(self) -> Problem:
        """What was sampled. It may have other variables than `own_variables` picks out."""
        return self.model.problem(self.design, self.design.training)

    def own_variables(self, draws: Mapping[str, Array]) -> Mapping[str, Array]:
        return draws

    def sampled_anew(self) -> "FormulaPosterior":
        """For one whose priors have been replaced."""
        return self.sample(self.model, self.design, self.design.training, self.options)

    @cached_property
    def outcome(self) -> Outcome | None:
        """None if the model is no regression."""
        return outcome_of(self.model, self.design)

    @property
    def group_terms(self) -> list[Grouped]:
        """Those of all the linear predictors, in the order of the formulas."""
        parts = self.outcome.group_terms if self.outcome else []
        return [term for part in parts for _, term in part]

    @cached_property
    def parts(self) -> Parts:
        return self.model.parts(self.design)

    def has(self, needs: Property) -> bool:
        return self.parts.have(needs)

    def require(self, what: str, needs: Property, advice: str = "") -> None:
        self.parts.require(what, needs, advice)

    @cached_property
    def graph(self) -> pm.Model:
        return self.model.graph(self.design)

    @cached_property
    def prior_graph(self) -> pm.Model:
        """On one row, which gives the same priors as them all."""
        return self.model.build(self.design, self.design.training[:1])

    @cached_property
    def log_prior(self) -> Array:
        """At each draw. Latent terms' distributions are part of the model, and not of this."""
        parts = self.outcome.priors.parts if self.outcome else []
        latent = {term.name for part in parts for term in part.latent}
        if self.outcome and self.outcome.measurement:
            latent.add(self.outcome.measurement.truth.variable)
        values = {rv: rv.type() for rv in self.prior_graph.free_RVs if rv.name not in latent}
        terms = [pm.logp(rv, value, warn_rvs=False).sum() for rv, value in values.items()]
        total = replace_rvs_by_values([sum(terms, start=pt.zeros(()))], rvs_to_values=values)
        graph = Graph.of(list(values.values()), total).stabilised(simplified=False)
        return graph.batched().function()(*(self.stacked[rv.name] for rv in values))[0]

    @cached_property
    def stacked(self) -> dict[str, Array]:
        return self.model.draws_in(self.idata)

    @cached_property
    def by_label(self) -> dict[str, Array]:
        return self.model.by_label(self.design, self.stacked)

    @property
    def observations(self) -> pd.Index:
        return self.design.training.index[self.scored]

    @property
    def scored(self) -> Array | slice:
        """Which training rows have a likelihood of their own."""
        return slice(None)

    @property
    def observation_of_row(self) -> Array:
        """Which observation each training row is part of, counting any that are unscored."""
        return np.arange(len(self.design.training))

    @property
    def unscored(self) -> int:
        return len(self.design.training) - len(self.observations)

    @property
    def loo_caveat(self) -> str:
        is_series = not self.design.parts.have(Property.INDEPENDENT_ROWS)
        return ONE_STEP_AHEAD if is_series else self.model.loo_caveat

    def over_observations[T](self, work: Pointwise[T], title: str) -> list[T]:
        predictor = self.predictor.held_out()

        def of_block(rows: Rows) -> T:
            return work(predictor.log_likelihood(rows), predictor.log_influence(rows))

        return self.over_blocks(of_block, self.numbered_rows[self.scored], title)

    def _left_out(self) -> LeftOut:
        if not (self.outcome and (draws := self.outcome.read_by_rows(self.stacked))):
            return super()._left_out()
        rows, kinds = self.distinct_rows
        wanted, kinds = np.unique(kinds[self.scored], return_inverse=True)
        rows = rows if len(wanted) == len(rows) else rows[wanted]
        pointwise, by_draw = LeftOutRows(
            rows.having(multiplicity=np.bincount(kinds)),
            draws,
            partial(self.model.predictor, self.design),
            self._r_eff,
            self.options.runtime,
            partial(NormalTerms.of, self.outcome, draws, rows, self.options.runtime),
        ).scores()
        return LeftOut(pointwise[kinds], by_draw)

    @cached_property
    def distinct_rows(self) -> tuple[Rows, Array]:
        """The training rows, like ones once in a regression, and which of them each row is."""
        rows = self.design.training
        if self.outcome and (distinct := rows.distinct()):
            return rows[distinct[0]], distinct[1]
        return rows, np.arange(len(rows))

    @cached_property
    def predictor(self) -> Predictor:
        return self.model.predictor(self.design, self.stacked)

    def read(
        self, source: pd.DataFrame, ignored: Collection[str] = (), *, with_response: bool = False
    ) -> tuple[Rows, Array]:
        """As `Design.read`, for `over_missing`. The `ignored` columns may hold anything."""
        return self.design.read(source, with_response=with_response)

    def over_missing(self, predictor: Predictor) -> Predictor:
        """One that allows for any missing values in the rows that `read` gave."""
        return predictor

    def completions(self, source: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, Array]:
        """As `Design.typed`, with a line for each value that a row may have, and each one's row."""
        return self.design.typed(source, names), np.arange(len(source))

    def with_true_values(self, table: pd.DataFrame, positions: Array | None) -> pd.DataFrame:
        """Rows to average over. Under `me()`, those with a training position get a true value."""
        if positions is None or not (self.outcome and (measured := self.outcome.measurement)):
            return table
        values = measured.truth.stand_ins(self.stacked[measured.truth.variable].mean(axis=0))
        own = np.where(positions < 0, table[measured.column], values[positions])
        return table.assign(**{measured.column: own})

    @property
    def robust_deviations(self) -> Array:
        deviations = super().robust_deviations
        if not (self.outcome and self.by_label):
            return deviations
        draws = np.column_stack(list(self.by_label.values()))
        if any(self.outcome.latent.values()):
            # Resampling rows cannot show what other groups, or another curve, would have given.
            return np.maximum(deviations, draws.std(axis=0, ddof=1))
        return np.sqrt(with_priors_part(deviations**2, draws, self.log_prior))

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        if not (outcome := self.outcome):
            return {}
        terms = [term for part in outcome.latent.values() for term in part]
        latent = [label for term in terms for labels in term.labels.values() for label in labels]
        own = [name for name in outcome.family.own_settings if name in outcome.labels]
        scales = [k for name in own if self.stacked[name].min() > 0 for k in outcome.labels[name]]
        scales += [label for label in latent if label.startswith("sd(")]
        correlations = [label for label in latent if label.startswith("cor(")]
        return (
            dict.fromkeys(scales, (0.0, np.inf))
            | dict.fromkeys(correlations, (-1.0, 1.0))
            | {element.label: element.limits for element in outcome.of_noise}
            | {own.label: own.bounds for term in terms for own in term.hyperparameters}
        )

    @cached_property
    def interval_draws(self) -> dict[str, Array]:
        """The draws that intervals come from: if these are robust, stretched to match."""
        return self.stacked

    def row_sampling_error(self, contributions: Array) -> Array:
        """What sampling the rows adds to the `interval_draws` of averages over a population.

        Here nothing, since an average is of the rows as they stand.

        Args:
            contributions: As (training row, quantity). For the mean m̄ of a domain they are
                wᵢ (mᵢ − m̄) / Σ w on its rows, and zero on the others.

        Returns:
            As (draw, quantity), with a mean of zero. It is a fixed linear function of its input.
        """
        return np.zeros((self.count, contributions.shape[1]))

    def doubt_of(self, draws: Array) -> str:
        """Why too few clusters stand behind the interval of a quantity's draws, if they do."""
        return ""

    @cached_property
    def interval_predictor(self) -> Predictor:
        if self.interval_draws is self.stacked:
            return self.predictor
        return self.model.predictor(self.design, self.interval_draws)

    def predictor_on(self, count: int) -> Predictor:
        """The `interval_predictor`, on at most this many evenly spaced draws."""
        if count >= self.count:
            return self.interval_predictor
        if count not in self._thinned_predictors:
            self._thinned_predictors[count] = self.model.predictor(self.design, self.thinned(count))
        return self._thinned_predictors[count]

    def thinned(self, count: int) -> dict[str, Array]:
        """At most this many of the `interval_draws`, evenly spaced."""
        if count >= self.count:
            return self.interval_draws
        chosen = evenly_spaced(count, self.count)
        return {name: values[chosen] for name, values in self.interval_draws.items()}

    @cached_property
    def _thinned_predictors(self) -> dict[int, Predictor]:
        return {}

    def some_rows(self, limit: int) -> Array:
        """The positions of at most `limit` training rows, chosen the same way every time."""
        rng = np.random.default_rng(self.seed_for_simulation())
        return np.sort(rng.permutation(len(self.design.training))[:limit])

    def rows_like_population(self, limit: int) -> Array:
        """As `some_rows`, but each in proportion to what it stands for."""
        return self.some_rows(limit)

    @property
    def numbered_rows(self) -> Rows:
        """The training rows, as a held-out predictor takes them."""
        return self.design.training.having(position=np.arange(len(self.design.training)))

    @property
    def annotations(self) -> dict[str, Any]:
        response = self.design.response
        facts = {"response": response.label, "kind": self.interval_kind}
        if isinstance(response, Classes) and len(response.levels) == 2:
            facts["event"] = response.levels[1]
        return facts

    def over_blocks[T](
        self, work: Callable[[Rows], T], rows: Rows, title: str, draws: int | None = None
    ) -> list[T]:
        """Apply `work` to a block of rows at a time, so that draws × rows never fills memory."""
        spans = blocks(len(rows), BLOCK_ELEMENTS // (draws or self.count)) or [slice(0)]
        # The first block runs alone, because it also builds the graphs that all of them use.
        first = work(rows[spans[0]])
        return [first, *self.options.runtime.map(lambda s: work(rows[s]), spans[1:], title)]

    def _require_independent_observations(self) -> None:
        self.require("A robust interval", Property.PARAMETRIC | Property.CONDITIONAL)
        self.require("A robust interval", Property.COMPLETE_TABLE, "Use kind='eti' or 'hdi'.")

    def require_true_likelihood(self) -> None:
        self.require("Leave-one-out", Property.TRUE_LIKELIHOOD, "Use bz.cross_validate.")
        if self.observations.empty:
            raise InputError("Leave-one-out needs rows with no gap. Use bz.cross_validate.")
