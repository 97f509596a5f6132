import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate

import bayeszoo as bz
from bayeszoo.cli.settings import parse_settings
from bayeszoo.graphs.graph import evaluate
from bayeszoo.priors.between import SOLVERS
from bayeszoo.priors.resolved import DISTRIBUTIONS

between = bz.Prior.between
GIVEN = {
    "AsymmetricLaplace": {"kappa": 2},
    "SkewNormal": {"alpha": -3},
    "TruncatedNormal": {"lower": 0.1, "upper": 0.9},
}
ONE_SIDED = ("ChiSquared", "Exponential", "HalfCauchy", "HalfNormal", "HalfStudentT")


def test_every_proper_distribution_of_one_number_is_covered():
    assert set(DISTRIBUTIONS) - set(SOLVERS) == {"Flat", "HalfFlat", "MvNormal"}


@pytest.mark.parametrize("name", SOLVERS)
def test_the_density_that_a_fit_uses_has_that_share_and_equal_tails(name):
    low = 0 if name in ONE_SIDED else 0.2
    law = between(name, low, 0.6, prob=0.8, **GIVEN.get(name, {})).law()

    def mass(start, end):
        found = integrate.tanhsinh(
            lambda x: np.exp(law.log_density(x.ravel())).reshape(x.shape), start, end, minlevel=8
        )
        return found.integral

    assert mass(low, 0.6) == pytest.approx(0.8, abs=1e-4)
    if low:
        assert mass(0.6, np.inf) == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        # c(log(4), log(2) / qnorm(.95))
        (("LogNormal", 2, 8), {"mu": 1.3862943611, "sigma": 0.4214035639}),
        # a <- uniroot(\(a) qgamma(.95, a) / qgamma(.05, a) - 4, c(.1, 100)); qgamma(.05, a) / 2
        (("Gamma", 2, 8), {"alpha": 6.047061787, "beta": 1.322026458}),
        # optim(c(1, 1), \(p) sum((pbeta(c(.2, .6), exp(p[1]), exp(p[2])) - c(.05, .95))^2))
        (("Beta", 0.2, 0.6), {"alpha": 5.935205056, "beta": 9.220912301}),
        (("Exponential", 0, 8), {"scale": 3.474355855}),  # 8 / qexp(.9)
    ],
)
def test_the_arguments_are_those_that_r_finds(stated, expected):
    assert between(*stated, prob=0.9).arguments == pytest.approx(expected, rel=1e-8)


def test_a_student_takes_its_degrees_of_freedom():
    expected = {"mu": 0, "sigma": 1.27477123, "nu": 3}  # 3 / qt(.95, 3)
    assert between("StudentT", -3, 3, prob=0.9, nu=3).arguments == pytest.approx(expected)
    assert between("StudentT", -3, 3).arguments["nu"] == 4


def test_a_bounded_distribution_may_lie_wholly_between():
    assert between("Uniform", 2, 8, prob=1) == bz.Prior("Uniform", lower=2, upper=8)


@pytest.mark.parametrize("name", ["Gamma", "InverseGamma", "LogNormal", "Normal", "Weibull"])
def test_extreme_scales_and_widths_are_met(name):
    bounds = np.array([(1e-9, 4e-9), (1e9, 4e9), (1e-9, 1e9), (100, 100.01)])
    arguments = pd.DataFrame([between(name, *pair).arguments for pair in bounds])
    law = getattr(pm, name).dist(**{key: column.to_numpy() for key, column in arguments.items()})
    shares = np.exp(evaluate([pm.logcdf(law, bounds.T)])[0])
    np.testing.assert_allclose(shares.T, [[0.025, 0.975]] * 4, atol=1e-6)


@pytest.mark.parametrize(
    ("stated", "options", "cause"),
    [
        (("lognormal", 2, 8), {}, "Did you mean 'LogNormal'"),
        (("Normal", 8, 2), {}, "must be below the upper"),
        (("Normal", 2, np.inf), {}, "upper bound must be one finite number"),
        (("Normal", "2", 8), {}, "lower bound must be one finite number"),
        (("Normal", 2, 8), {"prob": 90}, "strictly between 0 and 1"),
        (("Normal", 2, 8), {"prob": 1}, "strictly between 0 and 1"),
        (("Normal", 2, 8), {"mu": 3}, "takes no argument, and not mu"),
        (("StudentT", 2, 8), {"nu": 0}, "nu must be a number above 0"),
        (("SkewNormal", 2, 8), {}, "Give alpha="),
        (("HalfNormal", 2, 8), {}, "lower bound must be 0"),
        (("LogNormal", 0, 8), {}, "nothing below 0.*HalfNormal"),
        (("Beta", 0.2, 60), {}, "nothing above 1"),
        (("TruncatedNormal", 2, 8), {"lower": 3}, "nothing below 3"),
        (("TruncatedNormal", 0.001, 8), {"lower": 0}, "too near the truncation"),
        (("Gamma", 1, 1 + 1e-9), {}, "too close"),
        (("Wald", 0.01, 100), {}, "more skewed"),
        (("Flat", 2, 8), {}, "improper"),
        (("Horseshoe", 2, 8), {}, "all the slopes"),
    ],
)
def test_what_cannot_be_met_is_refused(stated, options, cause):
    with pytest.raises(bz.InputError, match=cause):
        between(*stated, **options)


@pytest.mark.parametrize(
    "text", ["between(LogNormal, 2, 8, prob=0.9)", "bz.Prior.between('LogNormal', 2, 8, 0.9)"]
)
def test_the_command_line_takes_a_range(text):
    assert parse_settings([f"sigma={text}"]) == {"sigma": between("LogNormal", 2, 8, prob=0.9)}


def test_a_range_is_of_the_parameter_that_the_summary_prints(rng):
    """Far from the origin and from unit scale, where any centring or scaling would show."""
    rows = pd.DataFrame({"x": rng.normal(2000, 50, 30), "g": list("abc") * 10})
    stated = {"Intercept": (10, 20), "x": (-0.1, 0.3), "sigma": (2, 8), "sd(Intercept | g)": (1, 3)}
    model = bz.Linear(
        "y ~ x + (1 | g)",
        intercept=between("Normal", 10, 20, prob=0.8),
        coefficients=between("StudentT", -0.1, 0.3, prob=0.8),
        sigma=between("LogNormal", 2, 8, prob=0.8),
        sd=between("Gamma", 1, 3, prob=0.8),
    )
    table = rows.assign(y=rng.normal(500, 70, 30))
    draws = bz.prior_predictive(model, table, draws=2000, seed=1).draws
    for label, (low, high) in stated.items():
        tails = (draws[label] < low).mean(), (draws[label] > high).mean()
        assert tails == pytest.approx((0.1, 0.1), abs=4 * np.sqrt(0.09 / 2000))


def test_it_is_printed_saved_and_reported_as_it_was_stated(table, tmp_path):
    prior = between("TruncatedNormal", 0.5, 4, prob=0.9, lower=0, upper=np.inf)
    assert repr(prior) == "Prior.between('TruncatedNormal', 0.5, 4.0, prob=0.9, lower=0.0)"
    assert prior == bz.Prior("TruncatedNormal", **prior.arguments)
    assert eval(repr(prior), {"Prior": bz.Prior}) == prior
    bz.save(bz.fit(bz.Linear("y ~ x", sigma=prior), table, seed=1), tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert (loaded.model.sigma, repr(loaded.model.sigma)) == (prior, repr(prior))
    assert "for sigma (90% from 0.5 to 4)" in str(bz.methods(loaded))
