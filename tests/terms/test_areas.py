"""`car(area)`, against dense algebra and a hand-written model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, stats

import bayeszoo as bz
from bayeszoo.cli.commands.inputs import model_named
from bayeszoo.io.neighbours import read_neighbours
from bayeszoo.samplers.laplace.sampler import LaplaceHMC
from bayeszoo.terms.areas.graph import AreaGraph
from tests.helpers import REFERENCE, needs_reference

# Tolerances follow the effective draws, which may be fewer than a verdict asks for.
pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.VerdictWarning")

# A 4 × 5 grid, a separate chain of three, and an island. Areas 7, 22 and 23 have no rows.
GRID = np.arange(20).reshape(4, 5)
EDGES = [
    *zip(GRID[1:].flat, GRID[:-1].flat, strict=True),
    *zip(GRID[:, 1:].flat, GRID[:, :-1].flat, strict=True),
    (20, 21),
    (21, 22),
]
PAIRS = pd.DataFrame([*EDGES, (23, None)], columns=["area", "neighbour"])
PARTS, COUNT, NOISE = [range(20), range(20, 23)], 24, 0.4
LINKS = np.zeros((COUNT, COUNT))
LINKS[*np.transpose(EDGES)] = 1
LINKS += LINKS.T
NEAR = {"neighbours": {"area": PAIRS}}
HALF_NORMAL = bz.Prior("HalfNormal", sigma=1)


def shared_covariance():
    blocks = [np.linalg.pinv((np.diag(LINKS.sum(1)) - LINKS)[np.ix_(own, own)]) for own in PARTS]
    return linalg.block_diag(*(block / stats.gmean(np.diag(block)) for block in blocks), 1)


def _table():
    rng, area = np.random.default_rng(0), np.repeat(np.delete(np.arange(22), 7), 2)
    effects = 0.5 * (np.arange(COUNT) % 5) + rng.normal(0, 0.4, COUNT)
    x = rng.normal(size=len(area))
    return pd.DataFrame({"area": area, "x": x, "y": x + rng.normal(effects[area], NOISE)})


TABLE = _table()


@pytest.fixture(scope="module")
def fit():
    wide = bz.Prior("Normal", mu=0, sigma=3)
    priors = {"intercept": wide, "coefficients": wide, "sd": HALF_NORMAL}
    model = bz.Linear("y ~ x + car(area)", sigma=NOISE, **priors, **NEAR)
    return bz.fit(model, TABLE, sampler=LaplaceHMC(), draws=400, chains=2, seed=1, cores=1)


@pytest.fixture(scope="module")
def exact():
    """Means and sds of (sd, share, intercept, slope, each effect), by quadrature over the first."""
    design = np.c_[np.ones(len(TABLE)), TABLE.x, np.eye(COUNT)[TABLE.area]]
    shared, y, logs, moments = shared_covariance(), TABLE.y.to_numpy(), [], []
    for sd in np.linspace(0.2, 2, 30):
        for share in (np.arange(40) + 0.5) / 40:
            field = sd**2 * ((1 - share) * np.eye(COUNT) + share * shared)
            prior = linalg.block_diag(9 * np.eye(2), field)
            marginal = design @ prior @ design.T + NOISE**2 * np.eye(len(y))
            inverse = np.linalg.inv(marginal)
            gain = prior @ design.T @ inverse
            logs.append(-(sd**2 + y @ inverse @ y + np.linalg.slogdet(marginal)[1]) / 2)
            mean = np.r_[sd, share, gain @ y]
            moments.append([mean, mean**2 + np.r_[0, 0, np.diag(prior - gain @ design @ prior)]])
    mean, square = np.average(moments, axis=0, weights=np.exp(logs))
    return mean, np.sqrt(square - mean**2)


def test_each_part_is_scaled_and_the_density_is_the_constrained_normals():
    model = bz.Linear("y ~ car(area)", **NEAR)
    graph = model.graph(model.design(TABLE))
    covariance = 0.7**2 * linalg.block_diag(0.2 * np.eye(COUNT), 0.8 * shared_covariance())
    law = stats.multivariate_normal(cov=covariance, allow_singular=True, seed=0)
    values = law.rvs()
    for part in PARTS:
        values[np.add(part, COUNT)] -= values[np.add(part, COUNT)].mean()
    density = pm.logp(graph["areas_0"], values[:, None], warn_rvs=False)
    found = density.eval(
        {graph["areas_0_sd"]: 0.7, graph["areas_0_share"]: 0.8}, mode="FAST_COMPILE"
    )
    assert found == pytest.approx(law.logpdf(values))


def test_the_scaling_of_an_irregular_map_is_that_of_the_pseudo_inverse():
    ends = np.r_[np.c_[:79, 1:80], np.random.default_rng(0).integers(80, size=(70, 2))]
    links = read_neighbours(pd.DataFrame(np.r_[ends, ends[:, ::-1]]), "pairs").values
    variances = np.diag(np.linalg.pinv(np.diag(links.sum(1)) - links.toarray(), 1e-10))
    assert AreaGraph(links).factors == pytest.approx([stats.gmean(variances)])


def test_pairs_in_any_order_and_a_matrix_give_the_same_model():
    both_ways = pd.concat([PAIRS, PAIRS.set_axis(PAIRS.columns[::-1], axis=1)])[::-1]
    matrix = pd.DataFrame(LINKS + np.eye(COUNT))
    forms = PAIRS, both_ways, matrix > 0, matrix[matrix.columns[::-1]], matrix.reset_index()
    first, *others = (bz.Linear("y ~ car(area)", neighbours={"area": form}) for form in forms)
    assert others == [first] * 4
    assert first != bz.Linear("y ~ car(area)", neighbours={"area": PAIRS[1:]})


@pytest.mark.parametrize(
    ("formula", "settings", "cause"),
    [
        ("y ~ car(area)", {}, "needs to know which areas touch"),
        ("y ~ x", {"neighbours": {"region": PAIRS}}, "Unknown column 'region'"),
        ("y ~ car(area)", {"neighbours": PAIRS}, "which column it is for"),
        ("y ~ car(area + 1)", NEAR, "just the column of areas"),
        ("y ~ car(area) + (1 | area)", NEAR, "already gives each area an intercept"),
        ("y ~ car(area)", NEAR | {"sd": {"share(car(area))": HALF_NORMAL}}, "must be a Beta"),
        ("y ~ car(area)", NEAR | {"clusters": "area"}, "neighbours are not"),
    ],
)
def test_a_model_with_no_meaning_is_refused(formula, settings, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.fit(bz.Linear(formula, **settings), TABLE)


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (PAIRS[:-3], "2 areas that its neighbours do not name: '20', '21'"),
        (pd.DataFrame([*EDGES, (0, 1)]), "'1' has the neighbour|does not have"),
        (pd.DataFrame(np.tril(LINKS)), "'1' has the neighbour '0', but '0' does not have '1'"),
        (pd.DataFrame(LINKS / 2), "only 0 and 1"),
        (pd.DataFrame(0 * LINKS), "no area has a neighbour"),
        (pd.DataFrame(LINKS).replace(1, np.nan), "no finite number"),
        (pd.DataFrame(LINKS).add_prefix("V").rename(index=str), "same labels"),
        (PAIRS.assign(weight=1), "two columns of areas that touch"),
        (LINKS, "must be a DataFrame"),
        (pd.DataFrame(np.c_[:20_000, 1:20_001]), "20,000"),
    ],
)
def test_bad_neighbours_are_refused(pairs, cause):
    with pytest.raises(bz.InputError, match=cause):
        bz.Linear("y ~ car(area)", neighbours={"area": pairs}).design(TABLE)


@pytest.mark.slow
def test_the_posterior_is_the_exact_one_with_and_without_rows(fit, exact):
    labels = ["sd(car(area))", "share(car(area))", "Intercept", "x"]
    labels += [f"Intercept | car(area)[{area}]" for area in range(COUNT)]
    draws, (mean, sd) = fit.draws(groups=True)[labels], exact
    error = 4 / np.sqrt(fit.summary().ess_bulk.min())
    assert np.abs((draws.mean() - mean) / sd).max() < error
    assert np.abs(draws.std() / sd - 1).max() < error
    effects = bz.group_effects(fit).loc["car(area)", "Intercept", :]
    assert effects.p_excess.to_numpy() == pytest.approx(
        stats.norm.cdf(mean / sd)[4:], abs=error / 2
    )

    predicted = fit.predict(pd.DataFrame({"area": [7, 22, 23], "x": 0})).estimate
    assert predicted.to_numpy() == pytest.approx(mean[2] + mean[4:][[7, 22, 23]], abs=error)
    contrast = bz.contrasts(fit, "area", values=[0, 9])["estimate"].item()
    assert contrast == pytest.approx(mean[4 + 9] - mean[4], abs=error)
    with pytest.raises(bz.InputError, match="do not name: '99'"):
        fit.predict(pd.DataFrame({"area": [99], "x": 0}))


@pytest.mark.slow
def test_a_saved_fit_keeps_its_map_and_reports_it(fit, tmp_path):
    loaded, rows = bz.load(bz.save(fit, tmp_path / "fit.nc")), TABLE.assign(area=22)
    assert loaded.model == fit.model
    pd.testing.assert_frame_equal(loaded.predict(rows, seed=1), fit.predict(rows, seed=1))
    assert "24 areas with 33 pairs of neighbours in 2 separate parts" in str(bz.methods(loaded))
    bz.report(loaded, tmp_path / "report.md")
    text, chances = (tmp_path / "report.md").read_text(), bz.group_effects(fit).p_excess
    assert f"at least 95% in {(chances >= 0.95).sum()}," in text
    assert "neighbours=neighbours" in text


def test_the_command_line_reads_a_file_of_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PAIRS.to_csv("pairs.csv", index=False)
    model = model_named("y ~ car(area)", settings=["neighbours.area=pairs.csv"])
    assert model == bz.Linear("y ~ car(area)", **NEAR)


@needs_reference
@pytest.mark.slow
@pytest.mark.exhaustive
def test_new_york_matches_a_hand_written_model():
    """That was non-centred, with a potential on the pairs, and had 4,000 draws from nutpie."""
    tracts, pairs = (
        pd.read_csv(f"{REFERENCE}/posteriordb/nyc_{name}.csv") for name in ("tracts", "neighbours")
    )
    assert AreaGraph(read_neighbours(pairs, "").values).factors == pytest.approx(0.7137, abs=5e-5)
    model = bz.Poisson(
        "injuries ~ offset(log(population)) + car(tract)",
        intercept=bz.Prior("Normal", mu=-6, sigma=5),
        neighbours={"tract": pairs},
    )
    fit = bz.fit(model, tracts.assign(population=tracts.population.clip(10))[3:], seed=1)
    expected = {  # the mean, the sd, and the mean's Monte Carlo error
        "Intercept": (-6.6121, 0.0234, 0.0004),
        "sd(car(tract))": (1.1807, 0.0350, 0.0016),
        "share(car(tract))": (0.5395, 0.0403, 0.0019),
        "Intercept | car(tract)[1]": (-0.7277, 1.1441, 0.0153),  # which has no row
        "Intercept | car(tract)[116]": (2.2241, 0.1568, 0.0025),
        "Intercept | car(tract)[1001]": (-0.5293, 0.4259, 0.0067),
    }
    draws, effective = fit.draws(groups=True), fit.summary().ess_bulk.min()
    for label, (mean, sd, error) in expected.items():
        error = np.hypot(error, sd / np.sqrt(effective))
        assert [draws[label].mean(), draws[label].std()] == pytest.approx([mean, sd], abs=4 * error)
