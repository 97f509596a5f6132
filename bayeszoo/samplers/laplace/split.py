"""A posterior's coordinates, split into normal coefficients x and hyperparameters θ."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from scipy import linalg, sparse

from bayeszoo._support.arrays import Array
from bayeszoo.distributions.fields import Embedding
from bayeszoo.graphs.execution.program import Function
from bayeszoo.graphs.graph import Graph, Tensor
from bayeszoo.graphs.log_density import stated_log_densities
from bayeszoo.graphs.native.kernel import compiled
from bayeszoo.graphs.problem import LatentGaussian, SparseForm
from bayeszoo.graphs.structure import frozen, thawed
from bayeszoo.samplers.evaluation.layout import Layout
from bayeszoo.samplers.target import Target


class Split:
    """x has the fixed coefficients and then the latent terms, with all of a constrained one.

    Values of θ come in batches, as (chain, element).

    Args:
        target: In PyMC's own coordinates. Its density alone defines the posterior.

    Attributes:
        spans: Where each variable lies in x.
        columns: For each linear predictor, its derivative in x.
        has_own_parameters: Whether θ reaches the likelihood other than through x.
    """

    def __init__(self, target: Target, structure: LatentGaussian) -> None:
        model, forms = target.model, structure.forms
        self.target, self.structure = target, structure
        sizes = {rv: matrix.shape[1] for form in forms for rv, matrix in form.columns.items()}
        fixed = [rv for rv in sizes if rv not in structure.priors]
        variables = [*fixed, *structure.priors]
        ends = [0, *accumulate(sizes[rv] for rv in variables)]
        self.spans = {rv: slice(*e) for rv, e in zip(variables, pairwise(ends), strict=True)}
        self.size, self.fixed_size = ends[-1], ends[len(fixed)]
        self.columns = [self._side_by_side(form) for form in forms]
        self._variables = variables
        self._thetas = [rv for rv in target.free if rv not in sizes]
        start = dict(zip(target.free, target.unflatten(target.start), strict=True))
        self._theta_layout = Layout([start[rv] for rv in self._thetas])
        self._transforms = [model.rvs_to_transforms[rv] for rv in variables]
        pairs = zip(variables, self._transforms, strict=True)
        self._x_layout = Layout([t.values_of(start[rv]) if t else start[rv] for rv, t in pairs])
        self.start = _flat(self._theta_layout.examples), _flat(self._x_layout.examples)
        self._density = self._evaluator(sum(target.graphs.terms))

        used = set(ancestors([structure.log_likelihood], blockers=target.free))
        self.has_own_parameters = any(rv in used and rv not in sizes for rv in target.free)
        (likelihood,) = model.replace_rvs_by_values([structure.log_likelihood])
        count, shifts = len(self._thetas), [form.shift for form in forms]
        scores, first = self._gradient_in(shifts, likelihood), 1 + count + len(variables)
        self._scores = [self._of_thetas(_only(scores, [first + k])) for k in range(len(forms))]
        weights = pt.concatenate([block.weights for block in structure.priors.values()])
        self._weights = self._of_thetas(self._graph([], model.replace_rvs_by_values([weights])[0]))
        if fixed:
            prior = sum(term.sum() for term in stated_log_densities(model, fixed))
            wanted = range(1 + count, 1 + count + len(fixed))
            self._prior_gradient = _only(self._gradient_in([], prior), wanted).function()

    @property
    def constraints(self) -> Array:
        """Orthonormal columns, to which x is orthogonal."""
        parts = (block.constraints for block in self.structure.priors.values())
        return linalg.block_diag(np.empty((self.fixed_size, 0)), *parts)

    def points(self, theta: Array, x: Array) -> Array:
        """In the target's coordinates."""
        values = dict(zip([*self._thetas, *self._variables], self._values(theta, x), strict=True))
        pairs = zip(self._variables, self._transforms, strict=True)
        values |= {rv: transform.free_of(values[rv]) for rv, transform in pairs if transform}
        return np.hstack([values[rv].reshape(len(x), -1) for rv in self.target.free])

    def density(self, theta: Array, x: Array) -> tuple[Array, Array]:
        """The log posterior and its gradient in x, at one x or at one for each θ."""
        self.target.evaluations += len(theta)
        x = np.broadcast_to(x, (len(theta), self.size))
        found = self._density(np.hstack([theta, x]))
        return found[:, 0], found[:, 1:]

    def prior_weights(self, theta: Array, x: Array) -> Array:
        return self._weights(*self._values(theta, x))[0]

    def scores(self, theta: Array, x: Array, form: int, shift: Array) -> Array:
        """The log likelihood's derivative in one linear predictor, once that is shifted."""
        shifts = [np.zeros((len(shift), own.copies)) for own in self.structure.forms]
        shifts[form] = shift
        return self._scores[form](*self._values(theta, x), *shifts)[0]

    def fixed_precision(self, theta: Array, x: Array, steps: Array) -> Array:
        """The curvature of the fixed coefficients' log prior at one θ, over these steps."""

        def gradient(shift: Array) -> Array:
            moved = np.r_[x[: self.fixed_size] + shift, x[self.fixed_size :]]
            return np.concatenate(self._prior_gradient(*self._values(theta, moved)), axis=None)

        bends = [(gradient(-step) - gradient(step)) / 2 for step in np.diag(steps)]
        scaled = np.reshape(bends, (len(steps),) * 2) * steps
        sizes, axes = np.linalg.eigh((scaled + scaled.T) / 2)
        return (axes * sizes.clip(1e-12) @ axes.T) / np.outer(steps, steps)

    def _side_by_side(self, form: SparseForm) -> sparse.csr_array:
        height = self.structure.rows * form.copies
        blank = {rv: sparse.csr_array((height, s.stop - s.start)) for rv, s in self.spans.items()}
        return sparse.hstack(list({**blank, **form.columns}.values()), "csr")

    def _values(self, theta: Array, x: Array) -> list[Array]:
        return [*self._theta_layout.unflatten(theta), *self._x_layout.unflatten(x)]

    def _evaluator(self, log_density: Tensor) -> Callable[[Array], Array]:
        """From rows of θ and x to rows of the density and its gradient in x.

        It is compiled at once, so that a batch rounds alike whichever process runs it.
        """
        graph = self._graph([], log_density).stabilised(checked=False).with_gradient()
        graph = _only(graph, [0, *range(1 + len(self._thetas), 1 + graph.arguments)])
        layout = Layout([*self._theta_layout.examples, *self._x_layout.examples])
        # A start is often all zeros, at which wrong code might pass for right.
        example = _flat(self.start) + 0.01 * np.sin(np.arange(layout.size) + 1) ** 2
        if kernel := compiled(graph, layout.unflatten(example)):
            return kernel
        function = graph.batched().function()
        return lambda rows: np.hstack(
            [part.reshape(len(rows), -1) for part in function(*layout.unflatten(rows))]
        )

    def _of_thetas(self, graph: Graph) -> Function:
        return graph.batched(len(self._thetas)).function()

    def _gradient_in(self, last: list[Tensor], total: Tensor) -> Graph:
        """The total and its gradients, as a function of the values and then these arguments."""
        return self._graph(last, total).stabilised(checked=False, simplified=False).with_gradient()

    def _graph(self, last: list[Tensor], output: Tensor) -> Graph:
        """It takes a constrained variable's own values, since x already meets the constraints."""
        values = self.target.model.rvs_to_values
        arguments = [values[rv] for rv in (*self._thetas, *self._variables)]
        each = zip(self._variables, self._x_layout.examples, self._transforms, strict=True)
        own = {values[rv]: pt.tensor(shape=like.shape) for rv, like, t in each if t}
        embedded = {
            v: own[v.owner.inputs[0]]
            for v in ancestors([output])
            if v.owner and isinstance(v.owner.op, Embedding)
        }
        output = graph_replace(output, embedded, strict=False)
        return Graph.of([*(own.get(v, v) for v in arguments), *last], [output])


def _flat(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts, axis=None, dtype=float)


def _only(graph: Graph, wanted: Sequence[int]) -> Graph:
    """With no more than these outputs."""
    inputs, outputs = thawed(graph.structure)
    return replace(graph, structure=frozen(inputs, [outputs[i] for i in wanted]))
