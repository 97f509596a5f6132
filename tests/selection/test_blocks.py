"""Folds that hold out blocks of space."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import distance

import bayeszoo as bz
from bayeszoo.selection.candidates import Candidates
from bayeszoo.selection.splits import Splits
from bayeszoo.terms.blocks import compact_blocks, connected_blocks

SIDE = 12
POINTS = np.indices((SIDE, SIDE)).reshape(2, -1).T
LINKS = sparse.csr_array(distance.squareform(distance.pdist(POINTS) == 1).astype(float))
GRID = pd.DataFrame(POINTS, columns=["east", "north"]).rename_axis("area").reset_index()
GRID["y"] = np.random.default_rng(1).normal(np.sin(GRID["east"] / 2), 0.3)
MAPPED = bz.Linear("y ~ car(area)", neighbours={"area": pd.DataFrame(LINKS.toarray())})


def splits(model, folds=5, groups=None):
    return Splits(
        Candidates({"plain": bz.Linear("y ~ 1"), "own": model}, GRID, groups), folds, True, 1
    )


def test_a_grid_is_cut_into_squares_and_a_place_is_never_divided():
    codes = compact_blocks(np.repeat(POINTS, 2, axis=0), 18)
    assert pd.crosstab(codes, np.repeat(POINTS // 3 @ [4, 1], 2)).max().tolist() == [18] * 16
    assert len(set(compact_blocks(np.repeat([[0.0], [1]], [50, 1], axis=0), 5))) == 2


def test_blocks_of_a_map_with_parts_and_an_island_are_connected_and_small():
    links = sparse.block_diag([LINKS, LINKS[:24, :24], sparse.csr_array((1, 1))], "csr")
    codes = connected_blocks(links, np.arange(links.shape[0]), 14)
    sizes = pd.Series(codes).value_counts()
    assert sizes.max() <= 14 < 3 * sizes.median()
    for code in sizes.index:
        assert csgraph.connected_components(links[codes == code][:, codes == code])[0] == 1
    assert len(set(connected_blocks(links, np.array([0, 0, 0, 143]), 1))) == 2


@pytest.mark.parametrize("model", [bz.Linear("y ~ gp(east, north)"), MAPPED])
def test_the_term_of_any_model_gives_all_their_folds(model):
    found, fold = splits(model), np.full(len(GRID), -1)
    for code, (_, test) in enumerate(found.pairs):
        fold[test] = code
    first, second = LINKS.nonzero()
    assert fold.min() == 0
    assert (fold[first] == fold[second]).mean() > 0.6  # a fifth, in random folds
    assert (pd.Series(fold).groupby(found.groups).nunique() == 1).all()
    assert "blocks of the" in found.notes[0]
    assert not splits(model, groups="area").notes
    assert len(splits(model, "loo").pairs) == len(set(found.groups))


def test_more_folds_than_places_are_refused():
    with pytest.raises(bz.InputError, match="only 12 compact blocks"):
        splits(bz.Linear("y ~ gp(east)"), folds=13)


@pytest.mark.slow
def test_a_block_at_the_edge_is_within_reach():
    model = bz.Linear("y ~ gp(scale(east), k=12, reach=0)")
    result = bz.cross_validate(model, GRID, folds=2, draws=200, chains=2, seed=1)
    assert len(result.predictions) == len(GRID)
    assert "12 compact blocks" in str(result)
