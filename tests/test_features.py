"""Every feature of a model, crossed with every public call. A pair works, or is refused by name.

A new feature is a line in `FEATURES`, and its name beside each call in `REFUSED` that cannot serve
it. Whether the numbers are right is for each feature's own tests: these need only be finite.
"""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from inspect import isclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.checks import calibration
from bayeszoo.formula.functions import FUNCTIONS, Function
from bayeszoo.inference import evidence
from bayeszoo.models.base import Model
from bayeszoo.posterior.imputed import augmentation
from bayeszoo.samplers.base import Sampler
from bayeszoo.samplers.modes import find_modes
from bayeszoo.terms.base import Term
from tests.helpers import exhaustive_unless

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")]

CHAIN = "ab", "bc", "cd", "de", "ef"
FEATURES = {
    "plain": bz.Linear("y ~ x"),
    "groups": bz.Linear("y ~ x + (1 | g)"),
    "mm": bz.Linear("y ~ x + (1 | mm(g, h))"),
    "covariance": bz.Linear(
        "y ~ x + (1 | g)", covariance={"g": pd.DataFrame(np.eye(6) + 1, [*"abcdef"], [*"abcdef"])}
    ),
    "s": bz.Linear("y ~ s(x, k=4)"),
    "te": bz.Linear("y ~ te(x, error, k=2)"),
    "car": bz.Linear("y ~ x + car(g)", neighbours={"g": pd.DataFrame([*map(list, CHAIN)])}),
    "gp": bz.Linear("y ~ x + gp(time, k=4, reach=12)"),
    "mo": bz.Linear("y ~ x + mo(dose)"),
    "ar": bz.Linear("y ~ x + ar(time)"),
    "ar2": bz.Linear("y ~ x + ar(time, p=2)"),
    "unstr": bz.Linear("y ~ x + unstr(dose, by=floor(time / 3))"),
    "latent_ar": bz.Poisson("events ~ x + ar(time)"),
    "rw": bz.Linear("y ~ x + rw(time)"),
    "me": bz.Linear("y ~ x + me(time, 2)"),
    "me_groups": bz.Linear("y ~ x + me(time, 2) + (1 | g)"),
    "offset": bz.Linear("y ~ x + offset(error)"),
    "second_formula": bz.Linear("y ~ x", sigma="~ x"),
    "censoring": bz.Linear("y ~ x", censor_above=6),
    "truncation": bz.Linear("y ~ x", truncate_below=2),
    "zeros": bz.Poisson("events ~ x", zero_inflation="~ 1"),
    "se": bz.Linear("y ~ x", se="error"),
    "trials": bz.Binomial("events ~ x", trials="size"),
    "counts": bz.Linear("y ~ x", counts="copies"),
    "survey": bz.Linear("y ~ x", sampling_weights="copies", clusters="g"),
    "clusters": bz.Linear("y ~ x", clusters="g"),
    "single_imputation": bz.Linear("y ~ x + patchy", impute=True),
    "multiple_imputation": bz.Linear("y ~ x + patchy", impute="multiple"),
    "shrinkage": bz.Ridge("y ~ x + error"),
    "survival": bz.Survival("y ~ x", event="seen"),
    "strata": bz.Survival("y ~ x + strata(dose > 0)", event="seen"),
    "causes": bz.Survival("y ~ x", event="dose", causes=[1, 2], censored=0),
    "working_likelihood": bz.Quantile("y ~ x"),
    "classes": bz.Logistic("seen ~ x"),
    # A call that takes a fit gets that of the first part.
    "joint": bz.Joint(bz.Linear("y ~ x + (1 | g)"), bz.Linear("patchy ~ x + (1 | g)")),
    "mixture": bz.Mixture(bz.Linear("y ~ x")),
    "unequal": bz.Ordinal("dose ~ x", unequal="~ x"),
    "curve": bz.Nonlinear(
        "events ~ top / (1 + exp(-x))",
        family=bz.Binomial,
        trials="size",
        parameters={"top": bz.Prior("Beta", alpha=2, beta=2)},
    ),
}


def all_but(*features):
    return " ".join(name for name in FEATURES if name not in features)


# By call, the words that a refusal must have, and the features that are refused with them.
_NOT_FIXED = {
    "plain slopes.* rules out": (
        "groups me me_groups mm covariance car latent_ar s te gp mo rw joint"
    )
}
_NOT_FIXED |= {"rules out strata|only for Survival": "strata"}
# For the calls that take a formula, and no model.
_NO_SETTING = {
    "only a regression .* can be told": "car",
    r"rules out ar\(time\)": "latent_ar",
    "Cannot read the formula": "curve",
}
_NOT_TRUE = {
    "true likelihood.* sampling_weights": "survey",
    "true likelihood.* clustered rows": "clusters",
}
_NOT_COMPLETE = {"one complete table.* impute=": "multiple_imputation"}
_NOT_INDEPENDENT = {r"rows that are independent.* (ar|unstr)\(": "ar ar2 unstr"}
REFUSED = {
    "Fit.summary, robust": _NOT_COMPLETE,
    "Fit.map": _NOT_FIXED | _NOT_COMPLETE,
    "Fit.loo": _NOT_TRUE,
    "Fit.loo, groups": _NOT_TRUE
    | _NOT_COMPLETE
    | {"split rows whose noise": "ar ar2 unstr", "responses that are not tied": "joint"},
    "components": {r"needs a formula with s\(\)": all_but("s", "te", "gp", "rw")},
    "function_draws": {"needs a numeric response": "classes unequal"},
    "function_moments": {"needs a GaussianProcess": all_but()},
    "group_effects": {
        "needs a formula with a group term": all_but(
            "groups", "me_groups", "mm", "covariance", "car", "joint"
        )
    },
    "survival_curves": {"needs a fit of bz.Survival": all_but("survival", "strata", "causes")},
    "memberships": {"needs the fit of a Mixture": all_but("mixture")},
    "classification": {"needs a model of classes": all_but("classes", "unequal")},
    "compare_models": _NOT_TRUE,
    "log_evidence": _NOT_TRUE | _NOT_COMPLETE,
    "bayes_factor": _NOT_TRUE | _NOT_COMPLETE,
    "bayes_factor, null": _NOT_TRUE
    | _NOT_COMPLETE
    | {
        "rules out Quantile": "working_likelihood",
        "rules out Mixture": "mixture",
        "No prior is conventional": "te s unequal",
        "and not a curve": "curve",
        "no spread by which": "se",
    },
    "contrasts, standardised": {
        "noise that is added to the mean": (
            "mixture zeros latent_ar trials survival strata causes working_likelihood classes "
            "unequal curve"
        ),
        "independent noise": "ar ar2 unstr",
        "single responses": "se",
    },
    "mediation": _NOT_TRUE
    | _NOT_COMPLETE
    | _NOT_INDEPENDENT
    | {"rules out Quantile": "working_likelihood", r"known exactly.* me\(": "me me_groups"},
    # tests/checks/test_before_data.py gives them their priors.
    "prior_predictive, no response": {
        "Some priors are defaults": all_but("joint", "unequal", "curve"),
        "must know its classes": "unequal",
        "Pick one": "joint",
    },
    "simulate": {"rules out Quantile": "working_likelihood"},
    "simulate, pilot": {"rules out Quantile": "working_likelihood"},
    "plan": {"rules out Quantile": "working_likelihood"},
    "calibrate": _NOT_TRUE | _NOT_COMPLETE,
    "compare_samplers": _NOT_COMPLETE,
    "select": _NOT_COMPLETE
    | _NOT_INDEPENDENT
    | {
        "projects only slopes, smooths and group terms": "car gp latent_ar rw",
        r"known exactly.* me\(": "me me_groups",
        "rules out one for sigma": "second_formula",
        "simply draws from the family's": "censoring truncation zeros survival strata causes",
        "no projection for the likelihood": "working_likelihood unequal",
        "rules out Mixture": "mixture",
        "and not a curve": "curve",
    },
    "mle": {"rules out Mixture": "mixture"} | _NOT_FIXED | _NOT_COMPLETE,
    "ols": _NO_SETTING | _NOT_FIXED | _NOT_INDEPENDENT,
    "best_subset": _NO_SETTING | _NOT_FIXED | _NOT_INDEPENDENT,
    "Baseline": _NO_SETTING
    | _NOT_FIXED
    | _NOT_INDEPENDENT
    | {"no offset": "offset", "no posterior": "multiple_imputation"},
}
_OF_MODELS = "cross_validate tune as_estimator prior_predictive calibrate compare_samplers mle"
for _call in _OF_MODELS.split():
    REFUSED[_call] = {r"Pick one, as in model\['y'\]": "joint"} | REFUSED.get(_call, {})


@dataclass(frozen=True, kw_only=True)
class Laplace(Sampler):
    """The cheapest draws that are near the posterior."""

    name = "laplace"

    def sample(self, target, run):
        mode = find_modes(target)[0]
        z = run.rng.standard_normal((run.total, len(mode.point)))
        return self._trace(target, run, target.named(mode.point + z @ mode.root.T), {})


SIZES = {"draws": 20, "chains": 2, "seed": 1, "cores": 1}
QUICK = {"sampler": Laplace(), **SIZES}


def _table(count=30):
    rng = np.random.default_rng(0)
    x, position = rng.normal(size=count), np.arange(count)
    columns = {
        "x": x,
        "g": np.resize(list("abcde"), count),
        "h": np.resize(list("abcd"), count),
        "arm": position % 2,
        "dose": position % 3,
        "time": position,
        "error": rng.uniform(0.5, 1, count),
        "size": 12,
        "copies": 1 + position % 2,
        "patchy": np.where(position % 10 == 1, np.nan, rng.normal(size=count)),
        "y": 5 + x + position % 5 / 2 - 1 + rng.normal(0, 0.5, count),
        "events": rng.binomial(12, 1 / (1 + np.exp(1 - x / 2))) * (position % 4 > 0),
        "seen": x + rng.logistic(size=count) > -0.5,
    }
    return pd.DataFrame(columns)


TABLE = _table()
ROWS = TABLE[:6]


@dataclass(frozen=True)
class Case:
    model: Model

    @cached_property
    def fit(self):
        fit = bz.fit(self.model, TABLE, **QUICK)
        return fit["y"] if isinstance(fit, bz.JointFit) else fit

    @property
    def first_part(self):
        return self.model["y"] if isinstance(self.model, bz.Joint) else self.model

    def label(self, name):
        """The first, where each cause or component has its own. A curve has other names."""
        labels = self.fit.summary().index
        return next((k for k in labels if k.partition(" | ")[0] == name), labels[0])

    @cached_property
    def file(self):
        return bz.save(self.fit, Path("fit.nc").absolute())


@cache
def case_of(feature):
    return Case(FEATURES[feature])


def _estimator(case):
    response = TABLE[case.first_part.formula.split()[0]]
    estimator = bz.as_estimator(case.model, **QUICK).fit(TABLE, response)
    return np.r_[estimator.predict(ROWS), estimator.score(TABLE, response)]


def _baseline(case):
    baseline = bz.Baseline(case.first_part.formula, "knn", impute=case.first_part.impute)
    return baseline.fit(TABLE, seed=1).predict(TABLE.dropna())


def _mediation(case):
    """With the feature in the outcome's part."""
    if isinstance(case.model, bz.Nonlinear):
        outcome = replace(case.model, varying={"top": "~ arm"})
    else:
        outcome = replace(case.first_part, formula=f"{case.first_part.formula} + arm")
    mediator = bz.Linear("x ~ arm", counts=outcome.counts)
    fit = bz.fit(bz.Joint(mediator, outcome), TABLE, **QUICK)
    return bz.mediation(
        fit, "arm", mediator="x", time=5 if isinstance(outcome, bz.Survival) else None
    )


def _before_any(case):
    return TABLE.drop(columns=case.first_part.formula.split()[0])


def _plan(case):
    claim = f"`{case.label('x')}` > 0"
    rows = TABLE.fillna(0)
    plan = bz.plan(case.first_part, rows, case.fit, success=claim, simulations=1, **QUICK)
    assert plan.null or "follows from other parameters" in plan.remarks[-1]
    return plan.studies["probability"]


def _simulated(case, truth):
    table = bz.simulate(case.first_part, TABLE.fillna(0), truth, seed=1)
    return case.first_part.design(table).training.response


def _sound(text):
    assert not re.search(r"\b(nan|inf)\b", text)
    return len(text)


def _arviz(case):
    tree = case.fit.to_arviz()
    return np.concatenate([v for g in tree.children.values() for v in g.values()], axis=None)


# Each gives the numbers that a user would read.
CALLS = {
    "fit": lambda c: c.fit.draws(),
    "Fit.draws": lambda c: c.fit.draws(groups=True),
    "Fit.summary": lambda c: c.fit.summary(),
    "Fit.summary, robust": lambda c: c.fit.summary(kind="robust"),
    "Fit.verdict": lambda c: len(c.fit.verdict.findings),
    "Fit.map": lambda c: c.fit.map(),
    "Fit.loo": lambda c: c.fit.loo().elpd_i,
    "Fit.loo, groups": lambda c: c.fit.loo(groups=TABLE["g"]).elpd_i,
    "Fit.predict": lambda c: c.fit.predict(ROWS),
    "Fit.estimate_draws": lambda c: c.fit.estimate_draws(ROWS),
    "Fit.predictive_draws": lambda c: c.fit.predictive_draws(ROWS),
    "Fit.to_arviz": _arviz,
    "Fit.pymc_model": lambda c: len(c.fit.pymc_model.free_RVs),
    "diagnose": lambda c: len(bz.diagnose(c.fit.idata).findings),
    "means": lambda c: bz.means(c.fit),
    "contrasts": lambda c: bz.contrasts(c.fit, "x", values=(0, 1)),
    "contrasts, standardised": lambda c: bz.contrasts(
        c.fit, "x", values=(0, 1), scale="standardised"
    ),
    "mediation": _mediation,
    "hypothesis": lambda c: bz.hypothesis(c.fit, f"2 * `{c.label('x')}` > 0"),
    "sensitivity": lambda c: bz.sensitivity(c.fit, c.label("x")).table[
        ["estimate", "lower", "upper"]
    ],
    "effects": lambda c: bz.effects(c.fit),
    "partial_dependence": lambda c: bz.partial_dependence(c.fit, "x", points=2),
    "expectation": lambda c: bz.expectation(c.fit, lambda draws: draws[c.label("Intercept")]),
    "decide": lambda c: bz.decide(c.fit, "absolute"),
    "decide, on rows": lambda c: bz.decide(c.fit, lambda a, truth: 1.0 * (a != truth), ROWS),
    "components": lambda c: bz.components(c.fit, ROWS),
    "function_draws": lambda c: bz.function_draws(c.fit, ROWS.dropna(), draws=2),
    "function_moments": lambda c: bz.function_moments(c.fit, ROWS).mean,
    "group_effects": lambda c: bz.group_effects(c.fit),
    "memberships": lambda c: bz.memberships(c.fit, ROWS),
    "survival_curves": lambda c: bz.survival_curves(c.fit, times=5),
    "plot": lambda c: bz.plot(c.fit).axes[0].get_xlim(),
    "report": lambda c: _sound(bz.report(c.fit, "report.md").read_text()),
    "report, focus": lambda c: _sound(bz.report(c.fit, "report.md", focus="x").read_text()),
    "table": lambda c: _sound(repr(bz.table(c.fit))),
    "methods": lambda c: _sound(bz.methods(c.fit)),
    "save": lambda c: c.file.stat().st_size,
    "load": lambda c: bz.load(c.file).predict(ROWS),
    "score": lambda c: bz.score(c.fit, TABLE).drop("mape", errors="ignore"),
    "classification": lambda c: bz.classification(c.fit, TABLE).confusion,
    "compare_models": lambda c: bz.compare_models({"a": c.fit, "b": c.fit}).table,
    "log_evidence": lambda c: bz.log_evidence(c.fit).value,
    "bayes_factor": lambda c: bz.bayes_factor(c.fit, c.fit).log_value,
    "bayes_factor, null": lambda c: bz.bayes_factor(c.fit, null="x").log_value,
    "cross_validate": lambda c: bz.cross_validate(c.model, TABLE, folds=0.3, **QUICK).table,
    "select": lambda c: bz.select(c.fit, folds=2).table,
    "tune": lambda c: bz.tune(c.model, TABLE, {"baseline": [None]}, folds=0.3, **QUICK).table,
    "as_estimator": _estimator,
    "prior_predictive": lambda c: bz.prior_predictive(c.model, TABLE, draws=2, seed=1).draws,
    # These few rows send the length of gp() to millions.
    "prior_predictive, no response": lambda c: (
        bz.prior_predictive(c.model, _before_any(c), draws=2, seed=1).table
    ),
    "simulate": lambda c: _simulated(c, c.fit.draws().median().clip(upper=99)),
    "plan": _plan,
    "simulate, pilot": lambda c: _simulated(c, c.fit),
    "calibrate": lambda c: bz.calibrate(c.model, TABLE, simulations=10, **QUICK).ranks,
    "compare_samplers": lambda c: bz.compare_samplers(
        c.model, TABLE, samplers=[Laplace()], **SIZES
    ).table["min_ess"],
    "mle": lambda c: bz.mle(c.model, TABLE).std_errors,
    "ols": lambda c: bz.ols(c.first_part.formula, TABLE).table,
    "best_subset": lambda c: bz.best_subset(c.first_part.formula, TABLE).table,
    "Baseline": _baseline,
}
# `sample` takes a PyMC graph, which has no features. A result is only what a call above returns.
TAKE_NO_MODEL = """
    bootstrap dataset read_table linear_gaussian sample kernels Gaussian Prior ImportanceStep
    MetropolisHastingsStep InputError VerdictWarning Fit.idata Fit.model Fit.sampler Fit.seed
    BaselineFit BayesFactor Bootstrap Calibration Classification CrossValidation Evidence Finding
    Fit LeastSquares Loo MaximumLikelihood ModelComparison PriorCheck PyMCFit SamplerComparison
    Joint JointFit NullTest Selection Sensitivity Subsets Tuning Verdict target


    Joint JointFit NullTest Plan Sensitivity Subsets Tuning Verdict target
"""


@pytest.fixture(autouse=True)
def least_work(monkeypatch, tmp_path):
    """Fewer simulations, proposals and imputations than a user can ask for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calibration, "spawn_seeds", lambda seed, count: [seed])
    few_proposals = partial(bz.ImportanceSampling, max_proposals=100)
    monkeypatch.setattr(evidence, "_Weighing", few_proposals)
    monkeypatch.setattr(evidence, "suits_tempering", lambda target: False)
    for name in ("FEWEST", "MOST", "BATCH", "MAX_WARM_UP"):
        monkeypatch.setattr(augmentation, name, 4)


# These take seconds to fit again.
COSTLY = {"car", "gp", "latent_ar", "joint", "unequal", "curve", "me_groups", "strata", "causes"}
REFITTING = {"bayes_factor", "bayes_factor, null", "sensitivity", "report, focus", "tune"}
REFITTING |= {"mediation", "calibrate", "plan"}


def _is_in_ci(feature, call):
    """Every refusal is, and every third pair that works, so that each feature and call has some."""
    if feature == "plain" or reason_to_refuse(feature, call):
        return True
    has_turn = ([*FEATURES].index(feature) + [*CALLS].index(call)) % 3 == 0
    return has_turn and not (feature in COSTLY and call in REFITTING)


def reason_to_refuse(feature, call):
    reasons = REFUSED.get(call, {}).items()
    return next((words for words, names in reasons if feature in names.split()), None)


@pytest.mark.parametrize(
    ("feature", "call"),
    [exhaustive_unless(_is_in_ci(f, c), f, c) for f in FEATURES for c in CALLS],
)
def test_a_pair_works_or_is_refused_with_its_reason(feature, call):
    assert_works_or_is_refused(call, case_of(feature), reason_to_refuse(feature, call))


def assert_works_or_is_refused(call, case, reason):
    if reason:
        with pytest.raises(bz.InputError, match=reason):
            CALLS[call](case)
        return
    result = CALLS[call](case)
    if isinstance(result, pd.DataFrame):
        result = result.select_dtypes(["number", "bool"])
    numbers = np.asarray(result, dtype=float)
    assert numbers.size
    assert np.isfinite(numbers).all()


# Beside `Linear("second ~ x + (1 | g)")`: the setting that a refusal offers, and who needs it.
UNTIED = {
    "correlate_noise": (
        "car gp ar ar2 unstr me me_groups censoring truncation survey clusters multiple_imputation"
    ),
    "correlate_groups": "covariance me_groups",
}


@pytest.mark.parametrize(
    "feature",
    [exhaustive_unless(f in ("censoring", "classes"), f) for f in FEATURES if f != "joint"],
)
def test_a_feature_joins_a_second_response_or_is_refused_with_the_remedy(feature):
    table, settings = TABLE.assign(second=TABLE["patchy"][::-1].to_numpy()), {}
    counts = {"counts": "copies"} if feature == "counts" else {}
    parts = FEATURES[feature], bz.Linear("second ~ x + (1 | g)", **counts)
    for setting in (name for name, features in UNTIED.items() if feature in features.split()):
        with pytest.raises(bz.InputError, match=f"Give {setting}=False"):
            bz.fit(bz.Joint(*parts, **settings), table)
        settings[setting] = False
    fit = bz.fit(bz.Joint(*parts, **settings), table, **QUICK)
    loaded = bz.load(bz.save(fit, "fit.nc"))
    assert loaded.summary().equals(fit.summary())
    tables = [loaded.predict(ROWS), loaded.predictive_draws(ROWS), fit.draws(groups=True)]
    if feature in ("survey", "clusters", "unstr", "multiple_imputation"):
        with pytest.raises(bz.InputError, match="Leave-one-out"):
            fit.loo()
    else:
        tables.append(fit.loo().pointwise[["elpd"]])
    assert all(np.isfinite(t.select_dtypes("number")).all(axis=None) for t in tables)
    assert "posterior_predictive" in fit.to_arviz()


@pytest.fixture(scope="module")
def undeclared():
    """A case with a term that says nothing of itself. Formulas forget the term afterwards."""
    with mock.patch.dict(FUNCTIONS), mock.patch.dict(Term.kinds):

        class Mystery(Term):
            function, evaluation = "mystery", Function(lambda x: x)

        yield Case(bz.Linear("y ~ x + mystery(time)"))


@pytest.mark.parametrize(
    "call",
    [
        *("Fit.summary, robust", "Fit.map", "Fit.loo", "compare_models", "log_evidence"),
        *("bayes_factor", "cross_validate", "tune", "calibrate", "mle", "ols", "best_subset"),
        *("Baseline", "select"),
    ],
)
def test_a_term_that_declares_nothing_is_refused(call, undeclared):
    assert "x" in undeclared.fit.summary().index  # which needs no property
    with pytest.raises(bz.InputError, match=r"needs .*, which rules out mystery\(time\)"):
        CALLS[call](undeclared)


def test_no_public_call_is_left_out():
    def is_settings(value):
        return isclass(value) and issubclass(value, Model | Sampler)

    public = {name for name in bz.__all__ if not is_settings(getattr(bz, name))}
    public |= {f"Fit.{name}" for name in dir(bz.Fit) if not name.startswith("_")}
    assert {call.partition(",")[0] for call in CALLS} == public - set(TAKE_NO_MODEL.split())
    assert REFUSED.keys() <= CALLS.keys()
    named = {name for words in REFUSED.values() for row in words.values() for name in row.split()}
    assert named <= FEATURES.keys()


# BART is no regression, and has its own sampler. These calls name what it does not have.
NOT_OF_TREES = {"mediation", "hypothesis", "sensitivity", "expectation", "tune", "compare_samplers"}
NOT_OF_TREES |= {"plan", "ols", "best_subset", "Baseline"}
REFUSED_TO_TREES = {
    "Fit.map": "do not move in steps",
    "Fit.loo, groups": "draws that can be reweighted",
    "contrasts, standardised": "as in Linear and Robust",
    "bayes_factor, null": "needs a regression",
    "mle": "takes a regression",
    "prior_predictive, no response": "Only a regression",
    "simulate": "must be a pilot's fit",
    "select": "needs a regression",
    **dict.fromkeys(
        ["log_evidence", "bayes_factor", "prior_predictive", "calibrate"], "their prior"
    ),
}


@cache
def trees_like(feature):
    return Case(bz.BART(f"{FEATURES[feature].formula} + time", trees=20))


@pytest.mark.parametrize(
    ("feature", "call"),
    [
        exhaustive_unless(f == "plain" and "report" not in c, f, c)
        for f in ("plain", "classes")
        for c in CALLS
        if c not in NOT_OF_TREES
    ],
)
def test_a_call_on_trees_works_or_is_refused_with_its_reason(feature, call, monkeypatch):
    monkeypatch.delitem(QUICK, "sampler")
    reason = REFUSED_TO_TREES.get(call) or reason_to_refuse(feature, call)
    assert_works_or_is_refused(call, trees_like(feature), reason)
