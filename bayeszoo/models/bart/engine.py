"""One chain of forests, moved by stochtree. No other file knows of that library."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError
from bayeszoo.models.bart.forests import LEAF, Forest
from bayeszoo.models.bart.priors import MAX_DEPTH, SHAPE, SPLIT_CHANCE, SPLIT_DECAY

# With stochtree's five, a level of fewer rows could have no effect, and would seem sure of it.
LEAST_LEAF = 1


def stochtree() -> Any:
    try:
        import stochtree
    except ImportError:
        raise InputError("BART needs stochtree. Install it: pip install 'bayeszoo[bart]'") from None
    return stochtree


class Positions:
    """Each column's values as positions from 0 to 1, over which thresholds are drawn evenly.

    A position is halfway between a value's rank and its place in the range, so that neither a
    long tail nor a crowd takes all the thresholds. stochtree also misjudges a negative range.
    """

    def __init__(self, x: Array) -> None:
        self._values = [np.unique(column) for column in x.T]
        self._positions = [
            (np.linspace(0, 1, len(v)) + (v - v[0]) / (np.ptp(v) or 1)) / 2 for v in self._values
        ]
        self.of_rows = np.column_stack(list(map(np.interp, x.T, self._values, self._positions)))

    def in_data_units(self, forest: Forest) -> Forest:
        value = forest.value.copy()
        for j, (positions, values) in enumerate(zip(self._positions, self._values, strict=True)):
            value[forest.column == j] = np.interp(value[forest.column == j], positions, values)
        return Forest(forest.size, forest.column, value)


class Chain:
    """A forest that starts at zero. Its `sums` are its present values at the rows."""

    def __init__(
        self, x: Positions, chances: Array, trees: int, leaf_scale: float, seed: int
    ) -> None:
        st, (rows, columns) = stochtree(), x.of_rows.shape
        self._x, self._trees, self._leaf_scale = x, trees, leaf_scale
        self._rng, self._data = st.RNG(seed), st.Dataset()
        self._data.add_covariates(x.of_rows)
        self._residual, self._noise = st.Residual(np.zeros(rows)), st.GlobalModelConfig()
        self._settings = st.ForestModelConfig(
            num_trees=trees,
            num_observations=rows,
            feature_types=np.zeros(columns, int),
            variable_weights=chances,
            alpha=SPLIT_CHANCE,
            beta=SPLIT_DECAY,
            min_samples_leaf=LEAST_LEAF,
            max_depth=MAX_DEPTH,
            leaf_model_scale=2 * leaf_scale / trees,
        )
        self._forest = st.Forest(trees, 1, True, False)
        self._unused = st.ForestContainer(trees, 1, True, False)
        self._leaves = st.LeafVarianceModel()
        self._sampler = st.ForestSampler(self._data, self._noise, self._settings)
        self._sampler.prepare_for_sampler(self._data, self._residual, self._forest, 0, np.zeros(1))
        self.sums = np.zeros(rows)

    def sweep(self, target: Array, variance: float, *, from_root: bool) -> None:
        """Move each tree in turn towards `target`, and then draw the leaves' variance.

        A tree is grown afresh `from_root` (He and Hahn), which finds a good start but leaves no
        posterior intact. Otherwise it gains or loses one split, by Metropolis–Hastings.
        """
        self._residual.update_data(target - self.sums)
        self._noise.update_global_error_variance(variance)
        state = self._unused, self._forest, self._data, self._residual, self._rng
        self._sampler.sample_one_iteration(
            *state, self._noise, self._settings, keep_forest=False, gfr=from_root, num_threads=1
        )
        self.sums = target - self._residual.get_residual().ravel()
        # stochtree halves both of this prior's numbers.
        prior = 2 * SHAPE, 2 * self._leaf_scale / self._trees
        leaf_variance = self._leaves.sample_one_iteration(self._forest, self._rng, *prior)
        self._settings.update_leaf_model_scale(leaf_variance)

    def split_counts(self) -> Array:
        """By column."""
        return self._forest.get_overall_split_counts(self._x.of_rows.shape[1])

    def forest(self) -> Forest:
        nodes = [node for tree in range(self._trees) for node in self._nodes(tree)]
        tree, place, column, value = map(np.array, zip(*nodes, strict=True))
        size = np.zeros(self._trees, np.int32)
        np.maximum.at(size, tree, place + 1)
        forest = Forest(size, np.full(size.sum(), LEAF, np.int16), np.zeros(size.sum()))
        at = forest.roots[tree] + place
        forest.column[at], forest.value[at] = column, value
        return self._x.in_data_units(forest)

    def _nodes(self, tree: int) -> Iterator[tuple[int, int, int, float]]:
        """The tree, and each node's place in it, column and value, as a `Forest` has them."""
        forest, waiting = self._forest, [(0, 0)]
        for node, place in waiting:
            if forest.is_leaf_node(tree, node):
                yield tree, place, LEAF, forest.node_leaf_values(tree, node)[0]
                continue
            column = forest.node_split_index(tree, node)
            yield tree, place, column, forest.node_split_threshold(tree, node)
            waiting.append((forest.left_child_node(tree, node), 2 * place + 1))
            waiting.append((forest.right_child_node(tree, node), 2 * place + 2))
