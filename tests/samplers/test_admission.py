"""Models that PyMC refuses, or that have no posterior, are refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayeszoo as bz
from bayeszoo._support.runtime import Runtime
from bayeszoo.samplers.admission import admitted

RNG = np.random.default_rng(0)
X = np.linspace(-1, 1, 10)
Y = 2 * X + RNG.normal(size=10)
GROUP = np.arange(10) % 5

MISSHAPEN = {
    "a column of data": lambda b: pm.Normal("y", b * X, observed=pm.Data("Y", Y[:, None])),
    "two of them": lambda b: pm.Normal("y", b * pm.Data("x", X), observed=pm.Data("Y", Y[:, None])),
    "a plain column": lambda b: pm.Normal("y", b * pm.Data("x", X), observed=Y[:, None]),
    "data of length one": lambda b: pm.Normal("y", b * pm.Data("x", X[:1]), observed=Y),
    "unequal lengths": lambda b: pm.Normal("y", b * pm.Data("x", X[1:]), observed=Y),
    "an index too large": lambda b: pm.Normal("y", (b * X)[pm.Data("i", GROUP + 6)], observed=Y),
    "a broken promise": lambda b: pm.Potential("p", b * pt.specify_shape(pm.Data("x", X), 3)),
    "a deterministic": lambda b: pm.Deterministic("d", b * pm.Data("x", X[:1]) + X),
}


@pytest.mark.parametrize("name", MISSHAPEN)
def test_arrays_that_do_not_go_together_are_refused(name):
    with pm.Model() as model:
        MISSHAPEN[name](pm.Normal("b"))
    with pytest.raises(bz.InputError, match="arrays do not go together"):
        bz.fit(model, seed=1)


def unused():
    pm.Flat("loose")
    pm.Normal("y", pm.Flat("mu"), observed=Y)


def unused_scale():
    pm.HalfFlat("loose")
    pm.Normal("y", pm.Normal("mu"), observed=Y)


def ridge():
    mean = pm.Flat("loose") + 3 * pm.Flat("other") + pm.Flat("b") * X
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=Y)


def product():
    pm.Normal("y", pm.HalfFlat("loose") * pm.HalfFlat("other"), observed=Y + 5)


def separation():
    pm.Bernoulli("y", logit_p=pm.Flat("a") + pm.Flat("loose") * X, observed=X > 0.2)


def one_value():
    pm.Normal("y", 0, pm.HalfFlat("loose"), observed=1.0)


def two_values():
    pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("loose"), observed=[1.0, 2.0])


def two_groups():
    effects = pm.Normal("effects", pm.Flat("mu"), pm.HalfFlat("loose"), shape=2)
    pm.Normal("y", effects[GROUP % 2], observed=Y)


@pytest.mark.parametrize(
    "build", [unused, unused_scale, ridge, product, separation, one_value, two_values, two_groups]
)
def test_an_improper_posterior_is_refused_by_name(build):
    with pm.Model() as model:
        build()
    with pytest.raises(bz.InputError, match=r"improper: the prior of .*'loose'"):
        bz.fit(model, seed=1, cores=1)


def vast_units():
    pm.Normal("y", pm.Flat("a") + pm.Flat("b") * X * 1e-9, pm.HalfFlat("sigma"), observed=1e12 * Y)


def nearly_collinear():
    years = 2000 + 10 * X
    pm.Normal("y", np.vander(years, 3) @ pm.Flat("b", shape=3), observed=Y)


def funnel():
    effects = pm.Normal("effects", pm.Flat("mu"), pm.HalfFlat("tau"), shape=5)
    pm.Normal("y", effects[GROUP], observed=Y)


@pytest.mark.parametrize("build", [vast_units, nearly_collinear, funnel])
def test_a_proper_posterior_under_flat_priors_is_admitted(build):
    with pm.Model() as model:
        build()
    assert admitted(model, Runtime(1)).model is model
