"""The inside of a `JointFit`, and of the `Fit` that it gives for a tied part."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd
import xarray as xr

from bayeszoo._support.arrays import Array
from bayeszoo.data.rows import Rows
from bayeszoo.diagnostics.loo import LeftOut
from bayeszoo.errors import InputError, listing
from bayeszoo.findings import Finding, Verdict
from bayeszoo.graphs.problem import Problem
from bayeszoo.inference.sampling import Options, solve
from bayeszoo.models.joint.design import JointDesign
from bayeszoo.models.joint.graph import tied_problem
from bayeszoo.models.joint.model import Joint
from bayeszoo.models.joint.names import labels_among, own_names
from bayeszoo.posterior.base import Pointwise, Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.block import Block
from bayeszoo.posterior.joint.traces import OF_VARIABLES, own_trace, side_by_side
from bayeszoo.posterior.kinds import sample_posterior, with_observed
from bayeszoo.properties import Property
from bayeszoo.samplers.base import SAMPLE_DIMS, with_groups

type Fitted = dict[str, FormulaPosterior]

# Without these, a part's draws are moved or pooled after sampling, with no regard to other parts.
AS_SAMPLED = Property.RANDOM_SAMPLE | Property.FULL_DISTRIBUTION | Property.COMPLETE_TABLE


@dataclass(frozen=True, eq=False)
class JointPosterior(Block):
    """Untied parts have independent posteriors, so each is sampled alone and the draws paired."""

    model: Joint

    @classmethod
    def sample(cls, model: Joint, structure: JointDesign, options: Options) -> Self:
        fitted, partials = dict[str, FormulaPosterior](), dict[str, Array]()
        for responses in structure.blocks:
            parts, draws = _sample_block(structure.only(responses), options)
            fitted, partials = fitted | parts, partials | draws
        return cls.of(model, structure, fitted, partials)

    @classmethod
    def of(
        cls, model: Joint, structure: JointDesign, fitted: Fitted, partials: Mapping[str, Array]
    ) -> Self:
        fitted = {response: fitted[response] for response in structure.outcomes}
        verdict = Verdict(merged({k: part.sampling_verdict for k, part in fitted.items()}))
        options = next(iter(fitted.values())).options
        posterior = cls(xr.DataTree(), options, verdict, structure, fitted, partials, model)
        return replace(posterior, idata=posterior._trace())

    @property
    def responses(self) -> list[str]:
        return list(self.fitted)

    def part(self, response: str) -> FormulaPosterior:
        return self._parts[self.model.response_named(response)]

    @cached_property
    def blocks(self) -> list[Block]:
        return [self.only(responses) for responses in self.structure.blocks]

    @cached_property
    def by_label(self) -> dict[str, Array]:
        return self._of_all({k: part.by_label for k, part in self._parts.items()})

    @property
    def reported(self) -> dict[str, Array]:
        return self._of_all({k: part.reported for k, part in self._parts.items()})

    @cached_property
    def monte_carlo_errors(self) -> pd.DataFrame:
        own = [p.monte_carlo_errors.add_suffix(f" | {k}", axis=0) for k, p in self._parts.items()]
        return pd.concat([*own, *(b.monte_carlo_errors for b in self.blocks if b.by_label)])

    @property
    def annotations(self) -> dict[str, Any]:
        return {"responses": self.responses}

    @property
    def loo_caveat(self) -> str:
        own = dict.fromkeys(part.loo_caveat for part in self.fitted.values() if part.loo_caveat)
        return " ".join(["Each row is left out, and scored, with all its responses.", *own])

    def responses_in(self, labels: Collection[str]) -> list[str]:
        """Those whose parts these labels belong to."""
        ties = [tie for tie in self.structure.ties if set(tie.labels) & set(labels)]
        return [
            response
            for response in self.responses
            if any(label.endswith(f" | {response}") for label in labels)
            or any(response in tie.owners for tie in ties)
        ]

    def require_paired(self, what: str, responses: Collection[str]) -> None:
        """Refuse a quantity of several parts, if the draws lack the covariance between them."""
        moved = [k for k in responses if not self.fitted[k].has(AS_SAMPLED)]
        if len(moved) > 1:
            raise InputError(
                f"{what} needs the covariance between {listing(moved)}. Under weights, clusters, "
                "multiple imputation or Quantile, each part's intervals are found by itself, and "
                "that is not known."
            )

    @cached_property
    def _parts(self) -> Fitted:
        tied = {response for tie in self.structure.ties for response in tie.responses}
        return dict(self.fitted) | {
            k: TiedPosterior(p.idata, p.options, p.sampling_verdict, p.model, p.design, self, k)
            for k, p in self.fitted.items()
            if k in tied
        }

    def _of_all(self, by_part: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
        own = (labels_among(response, draws) for response, draws in by_part.items())
        return {label: v for draws in own for label, v in draws.items()} | self.correlations

    def _trace(self) -> xr.DataTree:
        draws = side_by_side({k: p.idata["posterior"].to_dataset() for k, p in self.fitted.items()})
        shape = self.options.chains, self.options.draws, -1
        for tie in self.structure.ties:
            dims = (*SAMPLE_DIMS, f"{tie.name}_pair")
            draws[tie.variable] = dims, self.partials[tie.variable].reshape(shape)
            draws[f"{tie.name}_cor"] = dims, tie.correlations(self.stacked).reshape(shape)
            draws.coords[dims[-1]] = tie.labels
        traces = {", ".join(own): self.fitted[own[0]].idata for own in self.structure.blocks}
        first, *others = traces.values()
        if others:
            trace = with_groups(xr.DataTree(), posterior=draws)
            choices = (f"For {k}: {own.attrs['sampler_choice']}" for k, own in traces.items())
            trace.attrs = {
                **{k: first.attrs[k] for k in ("inference_library", "seed", "stream", "versions")},
                "sampler": " and ".join({own.attrs["sampler"]: 0 for own in traces.values()}),
                "sampler_choice": " ".join(choices),
            }
            return trace
        of_sampler = first.children.keys() - {*OF_VARIABLES, "observed_data"}
        groups = {name: first[name].to_dataset() for name in sorted(of_sampler)}
        trace = with_groups(xr.DataTree(), posterior=draws, **groups)
        trace.attrs = dict(first.attrs)
        return trace


@dataclass(frozen=True, eq=False)
class TiedPosterior(FormulaPosterior):
    """One part, under the posterior of them all.

    It predicts and is checked by its own response's distribution, given its predictors alone.
    """

    whole: JointPosterior
    response: str

    @property
    def loo_caveat(self) -> str:
        others = [k for k in self._sharing_noise.fitted if k != self.response]
        if not others:
            return ""
        return (
            f"Each row is left out with its {listing(others)}, so that is not used to predict it."
        )

    def over_observations[T](self, work: Pointwise[T], title: str) -> list[T]:
        block = self._sharing_noise
        positions = block.structure.positions[self.response]

        def of_block(rows: Rows) -> T:
            is_alone = len(block.fitted) == 1
            whole = None if is_alone else block.log_likelihood(positions[rows.arrays["position"]])
            return work(self.predictor.log_likelihood(rows), whole)

        return self.over_blocks(of_block, self.numbered_rows, title)

    def _left_out(self) -> LeftOut:
        is_alone = len(self._sharing_noise.fitted) == 1
        return super()._left_out() if is_alone else Posterior._left_out(self)

    def influences_on(self, draws: Array) -> Array:
        return self._block.influences_on(draws)

    def problem(self) -> Problem:
        return tied_problem(self._block.structure)

    def own_variables(self, draws: Mapping[str, Array]) -> Mapping[str, Array]:
        return own_names(self.response, draws)

    def sampled_anew(self) -> FormulaPosterior:
        whole = self.whole
        changed = {**whole.fitted, self.response: self}
        parts: list[Any] = [part.model for part in changed.values()]
        model = Joint(*parts, **whole.model.settings)
        structure = JointDesign.of(model, [part.design for part in changed.values()])
        fitted, partials = _sample_block(structure.only(list(self._block.fitted)), self.options)
        fitted, partials = {**whole.fitted, **fitted}, {**whole.partials, **partials}
        return JointPosterior.of(model, structure, fitted, partials).part(self.response)

    @property
    def _block(self) -> Block:
        return next(block for block in self.whole.blocks if self.response in block.fitted)

    @cached_property
    def _sharing_noise(self) -> Block:
        return self.whole.only(self.whole.structure.noise_shared_with(self.response))


def merged(verdicts: Mapping[str, Verdict]) -> tuple[Finding, ...]:
    """Each finding once, after the responses that have it."""
    owners = dict[Finding, list[str]]()
    for response, verdict in verdicts.items():
        for finding in verdict.findings:
            owners.setdefault(finding, []).append(response)
    return tuple(replace(f, message=f"{', '.join(own)}: {f.message}") for f, own in owners.items())


def _sample_block(structure: JointDesign, options: Options) -> tuple[Fitted, dict[str, Array]]:
    """Each part's draws, and those of the ties' variables."""
    if not structure.ties:
        ((response, outcome),) = structure.outcomes.items()
        model, design = outcome.family, outcome.design
        return {response: sample_posterior(model, design, design.training, options)}, {}
    trace, verdict = solve(tied_problem(structure), options)
    fitted = {}
    for response, outcome in structure.outcomes.items():
        model, design = outcome.family, outcome.design
        idata = with_observed(own_trace(response, trace), design.training)
        own = Verdict((*verdict.findings, *model.fatal_findings(design, model.draws_in(idata))))
        fitted[response] = FormulaPosterior(idata, options, own, model, design)
    return fitted, partials_in(trace, structure)


def partials_in(trace: xr.DataTree, structure: JointDesign) -> dict[str, Array]:
    draws = trace["posterior"].variables
    return {t.variable: draws[t.variable].values.reshape(-1, len(t.pairs)) for t in structure.ties}
