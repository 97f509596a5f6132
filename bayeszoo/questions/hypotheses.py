"""Quantities and claims that are written in a fit's own labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.arrays import Array
from bayeszoo._support.process_settings import computation
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError
from bayeszoo.fitting import Fit, JointFit, PyMCFit, inside
from bayeszoo.formula.hypotheses import Hypothesis
from bayeszoo.inference.sampling import warn_unless_ok
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.labelled_draws import labelled_draws
from bayeszoo.questions.answer_tables import BAND, AnswerTable, answer_table, warned_of
from bayeszoo.questions.answers import Answer, Doubt, Gate


@computation
def hypothesis(
    fit: Fit | JointFit | PyMCFit,
    text: str | Sequence[str] | Mapping[str, str],
    *,
    prob: float = 0.95,
) -> pd.DataFrame:
    """Estimate arithmetic on a fit's parameters, or give the probability of a claim about them.

    Args:
        text: Such as `"-Intercept / Age"`, `"a > b"` or `"-1 < a < 1 and b > 0"`, with odd labels
            in backticks. It may have `+ - * / **`, `abs`, `exp`, `expit`, `expm1`, `log`, `log10`,
            `log1p`, `log2`, `logit` and `sqrt`. It is parsed and never run. Several go in a list,
            or in a dict by the names of their lines.
        prob: The probability inside each interval.

    Returns:
        A line for each: the posterior median as `estimate`, `lower` and `upper`, a claim's
        `probability`, and `doubt` if any line has one. The estimate of a claim is of what it
        compares with numbers, or else of its left side minus its right.

    Warns:
        VerdictWarning: If a line has a doubt.

    Example:
        ```python
        fit = bz.fit(bz.Linear("Sales ~ Price + US"), bz.dataset("carseats"), seed=1)
        bz.hypothesis(fit, ["-`US[T.Yes]` / Price", "Price < -0.05"])
        ```
    """
    check_probability(prob)
    posterior: Posterior = inside(fit)
    draws = labelled_draws(posterior)
    parsed = [Hypothesis.parse(each, draws) for each in texts_in(text)]
    names = list(map(str, text)) if isinstance(text, Mapping) else [each.text for each in parsed]
    warn_unless_ok(posterior.sampling_verdict)
    table = answer_table(({}, answer_to(each, posterior, draws, prob)) for each in parsed)
    table.index = pd.Index(names, name="hypothesis")
    if any(each.is_claim for each in parsed):
        chances = [each.holds(draws).mean() if each.is_claim else np.nan for each in parsed]
        table.insert(len(BAND), "probability", chances)
    subjects = {
        name: each.subject
        for name, each in zip(names, parsed, strict=True)
        if each.subject and (each.is_claim or name != each.text)
    }
    facts = {"question": "hypotheses", "prob": prob, "subjects": subjects}
    return AnswerTable.of(warned_of(table), posterior.annotations | facts)


def texts_in(given: object) -> list[object]:
    if isinstance(given, Mapping):
        given = list(given.values())
    texts = list(given) if isinstance(given, list | tuple) else [given]
    if not texts:
        raise InputError("Give one or more hypotheses, such as 'a > b'.")
    limits.require_within(limits.ANSWER_LINES, len(texts), "Lines of one answer", "Ask for fewer.")
    return texts


def answer_to(
    hypothesis: Hypothesis, posterior: Posterior, draws: Mapping[str, Array], prob: float
) -> Answer:
    values, trouble = hypothesis.values(draws), hypothesis.trouble(draws, prob)
    if values is None or hypothesis.undefined_share(draws) > (1 - prob) / 2:
        answer = Answer(np.empty(0), np.nan, np.nan, np.nan, None)
    else:
        parts = _parts_behind(hypothesis, posterior)
        answers = [Gate(p, prob, _named_groups(hypothesis, p)).answer(values) for p in parts]
        answer = next((each for each in answers if each.doubt), answers[0])
    return replace(answer, doubt=Doubt(*trouble)) if trouble else answer


def _parts_behind(hypothesis: Hypothesis, posterior: Posterior) -> list[Posterior]:
    """Each may have a doubt of its own."""
    if not isinstance(posterior, JointPosterior):
        return [posterior]
    responses = posterior.responses_in(hypothesis.labels) or posterior.responses
    posterior.require_paired(repr(hypothesis.text), responses)
    return [posterior.part(response) for response in responses]


def _named_groups(hypothesis: Hypothesis, posterior: Posterior) -> list[str]:
    """The columns of the terms of which it names a particular group."""
    terms = posterior.group_terms if isinstance(posterior, FormulaPosterior) else []
    named = (t for t in terms if any(f" | {t.title}[" in label for label in hypothesis.labels))
    return [column for term in named for column in term.by]
