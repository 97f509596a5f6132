"""The simulated studies of one size and one scenario, each fitted as a real one would be."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeszoo._support.process_settings import computation
from bayeszoo.errors import InputError, listing
from bayeszoo.fitting import fit_to_table, inside
from bayeszoo.inference.sampling import Options
from bayeszoo.models.base import Model
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.no_effect import Scenario
from bayeszoo.planning.simulation.simulator import Simulator, Study
from bayeszoo.planning.success import Success
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.labelled_draws import labelled_draws
from bayeszoo.questions.hypotheses import answer_to


class Line(NamedTuple):
    """What became of one study. `Plan.studies` has these as its columns."""

    rows: int
    seed: int
    truth: float = np.nan
    margin: float = np.nan
    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    probability: float = np.nan
    success: bool = False
    failure: str = ""
    reason: str = ""
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class Studies:
    """A study follows from the plan's seed, its size, its scenario's `position` and its number.

    So it is the same wherever it runs, and whatever other sizes and studies the plan has.
    """

    model: Model | Joint
    simulator: Simulator
    options: Options
    repeats: int
    rows: int
    scenario: Scenario = Scenario()  # noqa: RUF009  It is frozen.
    position: int = 0

    def under(self, scenario: Scenario, position: int) -> "Studies":
        simulator = self.simulator.having(scenario.held)
        return replace(self, simulator=simulator, scenario=scenario, position=position)

    def truth(self, number: int) -> dict[str, float]:
        """Before any label is solved for."""
        return self.simulator.truth(self._rng(number))

    def study(self, number: int) -> Study:
        simulator = self.simulator
        if self.scenario.solved:
            simulator = simulator.having(self.scenario.solution(self.truth(number)))
        return simulator.study(self._rng(number))

    def posterior(self, study: Study, number: int) -> Posterior:
        options = replace(self.options, seed=self._seed_of_fit(number))
        fit = fit_to_table(self.model, study.table, options, self.simulator.learnt)
        posterior: Posterior = inside(fit)
        return posterior

    @computation
    def lines(self, numbers: range, success: Success, prob: float) -> list[Line]:
        return [self._line(number, success, prob) for number in numbers]

    def _line(self, number: int, success: Success, prob: float) -> Line:
        line = Line(self.rows, self._seed_of_fit(number))
        try:
            study = self.study(number)
        except InputError as error:
            failure = "impossible_null" if self.position else "impossible_truth"
            return line._replace(failure=failure, reason=str(error))
        line = line._replace(
            truth=success.true_quantity(study.truth), margin=success.margin(study.truth)
        )
        try:
            posterior = self.posterior(study, number)
        except InputError as error:
            return line._replace(failure="refused", reason=str(error))
        return _judged(line, posterior, success, prob)

    def _rng(self, number: int, stream: int = 0) -> np.random.Generator:
        key = self.repeats, self.position, number, stream
        return np.random.default_rng(np.random.SeedSequence(self.options.seed, spawn_key=key))

    def _seed_of_fit(self, number: int) -> int:
        return int(self._rng(number, 1).integers(2**31))


def _judged(line: Line, posterior: Posterior, success: Success, prob: float) -> Line:
    """Criticism of the model is left out: it never decides whether the draws can be trusted."""
    draws, verdict = labelled_draws(posterior), posterior.sampling_verdict
    if lacking := [label for label in success.labels if label not in draws]:
        return line._replace(failure="no_label", reason=f"Its fit has no {listing(lacking)}.")
    answers = [answer_to(claim, posterior, draws, prob) for claim in success.claims]
    if success.quantity:
        first = answers[0]
        line = line._replace(estimate=first.estimate, lower=first.lower, upper=first.upper)
    probability = min(float(claim.holds(draws).mean()) for claim in success.claims)
    return line._replace(
        probability=probability,
        success=verdict.ok and probability >= success.level,
        failure=", ".join(sorted({finding.code for finding in verdict.findings if finding.fatal})),
        reason=verdict.failures,
        doubt=next((answer.doubt.code for answer in answers if answer.doubt), ""),
    )
