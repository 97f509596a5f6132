"""Whatever the table and formula, the result is a fit or an InputError."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeszoo as bz

WORDS = ["a", "A", "b ", "", "NA", "1", "2,5", "1.234", "2024-01-02", "true", "é", "=1", None]
CELLS = [
    st.floats(-5, 5),
    st.integers(0, 3),
    st.floats(),
    st.booleans(),
    st.sampled_from(["u", "v", "w"]),
    st.sampled_from(WORDS),
    st.one_of(st.integers(), st.text(max_size=2), st.none()),
    st.dates(),
]
NAMES = ["y", "x", "z", "body mass"]
ATOMS = ["x", "z", "`body mass`", ".", "1", "0", "C(x)", "log(z)", "poly(x, 2)", "offset(z)"]
ATOMS += ["I(x > 1)", "scale(z)", "bs(x, df=4)", "I(x * z)", "C()", "I([1, 2])"]
terms = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("++*:-/"), inner),
    max_leaves=3,
)
FAMILIES = [bz.Linear, bz.Linear, bz.Logistic, bz.Poisson, bz.Softmax, bz.Ordinal, bz.Quantile]


@st.composite
def tables(draw):
    rows = draw(st.integers(0, 12))
    cells = st.one_of(st.sampled_from(CELLS[:2]), st.sampled_from(CELLS))
    return pd.DataFrame(
        {n: draw(st.lists(draw(cells), min_size=rows, max_size=rows)) for n in NAMES}
    )


@settings(max_examples=120)
@given(st.sampled_from(FAMILIES), terms, tables(), tables())
def test_random_tables(family, right, table, new_rows):
    with suppress(bz.InputError), warnings.catch_warnings():
        warnings.simplefilter("ignore", bz.VerdictWarning)
        sampler = bz.ImportanceSampling(max_proposals=200) if family is not bz.Linear else "auto"
        fit = bz.fit(family(f"y ~ {right}"), table, sampler=sampler, draws=100, seed=1)
        assert np.isfinite(fit.draws()).all(axis=None) or not fit.verdict.ok
        assert "Verdict" in repr(fit)
        assert fit.predict(table).index.equals(table.index)
        assert len(fit.predict(new_rows)) == len(new_rows)


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*ATOMS, *"~+-*/:^()[]{}|`'\",2 ", "**", "%in%"]), max_size=8))
def test_random_formulas(tokens):
    table = pd.DataFrame(np.arange(1.0, 41).reshape(10, 4) ** 0.5, columns=NAMES)
    with suppress(bz.InputError):
        assert len(bz.Linear("y ~ " + " ".join(tokens)).design(table).training) == 10


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*filter(None, WORDS), *',,;;\t\n\n\r" ', "\0"]), max_size=30))
def test_random_files(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes("".join(pieces).encode())
    with suppress(bz.InputError):
        assert len(bz.read_table(path).columns) > 0
