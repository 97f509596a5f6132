"""A regression's predictions, from the same expressions that make its graph."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayeszoo._support.arrays import Array, empty_stack
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.errors import InputError
from bayeszoo.graphs.batching import vectorised
from bayeszoo.graphs.graph import Graph, Tensor, random_function
from bayeszoo.models.regression.class_chances import class_chances
from bayeszoo.models.regression.count_intervals import count_ends
from bayeszoo.models.regression.family import Family
from bayeszoo.models.regression.numerical_mean import numerical_mean
from bayeszoo.observation.base import Parameters
from bayeszoo.observation.links import IDENTITY
from bayeszoo.predictor import Predictor
from bayeszoo.terms.base import Term
from bayeszoo.terms.group import Grouped
from bayeszoo.terms.latent import Latent

# Larger arrays of draws are not copied to reorder them, for a few rows and for more.
FEW_ROWS, COPIED_FOR_FEW, COPIED_NUMBERS = 3, 2**21, 2**25


class RegressionPredictor(Predictor):
    """The linear predictor and likelihood, evaluated for all stored draws at once."""

    def __init__(
        self,
        family: Family,
        design: Design,
        draws: Mapping[str, Array],
        latent: Mapping[str | None, Sequence[Latent]],
        arguments: Callable[[Parameters], tuple[Tensor, Parameters]],
    ) -> None:
        self._family, self._design, self._draws = family, design, draws
        self._terms = {term.name: term for part in latent.values() for term in part}
        self._observation = family.observation
        arrays = self._arrays_of(design.training)
        self._data = {
            name: _like(array)
            for name, array in arrays.items()
            if name not in ("response", "multiplicity")
        }
        self._observed = _like(arrays["response"])
        self._variables = {
            name: pt.tensor(
                shape=(None, values.shape[2]) if name in self._terms else values.shape[1:]
            )
            for name, values in draws.items()
        }
        constants = {k: pytensor.shared(number) for k, number in design.response.constants.items()}
        self._eta, self._parameters = arguments(self._data | self._variables | constants)
        self._any_eta = self._eta.type()
        self._reordered = dict(draws)
        self._noises: dict[int, Array] = {}
        self._cumulants: dict[float, Callable[[Rows], Array]] = {}
        self._own: dict[str, Callable[[Rows], Array]] = {}

    def under(self, draws: Mapping[str, Array]) -> Self:
        """For other draws of the same shapes, with no new graph for η or for a response.

        This one must have no other use, since its other functions would keep to its own draws.
        """
        _ = self._draw, self._eta_of_inputs
        other = copy(self)
        other._draws, other._reordered = draws, dict(draws)
        other._noises, other._cumulants, other._own = {}, {}, {}
        return other

    @cached_property
    def is_linear(self) -> bool:  # type: ignore[override]
        is_straight = self._family.link_function is IDENTITY and not self._design.formula.parameters
        terms = self._terms.values()
        if not (is_straight and all(t.is_linear or isinstance(t, Grouped) for t in terms)):
            return False
        # A subclass may have changed the likelihood, so the mean itself is asked.
        training = self._design.training
        ends = training[[training.response.argmin(), training.response.argmax()]]
        arrays = {
            name: np.r_[a, a.mean(axis=0, keepdims=True)] if a.dtype.kind == "f" else a[[0, 0, 0]]
            for name, a in ends.arrays.items()
        }
        rows, apart = Rows(ends.index[[0, 1, 0]], arrays), np.ptp(training.response) or 1
        eta = self.linear_predictor(rows) + apart * np.array([-1, 1, 0])
        estimates = self.estimate(with_eta(rows, eta))
        bend = estimates[:, :2].mean(axis=1) - estimates[:, 2]
        return bool(np.abs(bend).max() < 1e-9 * np.ptp(estimates[:, :2], axis=1).max())

    def noise_cumulant(self, rows: Rows, t: float) -> Array:
        if t not in self._cumulants:
            if (cumulant := self._noise_cumulant(t)) is None:
                return super().noise_cumulant(rows, t)
            self._cumulants[t] = self._of_rows(cumulant + 0 * self._any_eta)
        if not np.isfinite(values := self._cumulants[t](rows)).all():
            raise InputError(
                "The noise has such heavy tails that the column itself has no mean. Leave out "
                "scale='response', or fit its median with Quantile."
            )
        return values

    def parameter(self, name: str, rows: Rows) -> Array:
        """One of the family's own, as (draw, row), whether it is fixed, free or has a formula."""
        if name not in self._own:
            self._own[name] = self._of_rows(self._parameters[name] + 0 * self._any_eta)
        return self._own[name](rows)

    def linear_predictor(self, rows: Rows) -> Array:
        """η, with a third axis if each class has its own."""
        if (given := rows.arrays.get("eta")) is not None:
            return given.transpose(2, 0, 1) if self._eta.ndim > 1 else given[:, 0].T
        names = [*self._variables, *self._data]
        return self._eta_of_inputs(*self._arrays(names, self._along_draws(rows), rows))[0]

    def estimate(self, rows: Rows) -> Array:
        if not self._design.response.names:
            return self._mean(rows)
        return self._chances(rows).transpose(1, 2, 0)

    def replicate(self, rows: Rows, rng: np.random.Generator) -> Array:
        needed = self._design.needed_to_simulate
        if unknown := [name for name in needed if np.isnan(rows.arrays[name]).any()]:
            column = self._family.known[unknown[0]]
            raise InputError(
                f"To simulate a response, every row needs its {unknown[0]}, {column!r}."
            )
        try:
            return self._draw(rng, *self._inputs(rows))[0]
        except ValueError as error:
            raise InputError(
                f"Cannot simulate a response, since some draws are too extreme ({error}). A very "
                "wide prior can cause that, as can a predictor far outside its range."
            ) from None

    def replicate_each(self, rows: Rows, seed: int) -> Array:
        if not (link := self._noise_link) or (noise := self.shared_noise(rows, seed)) is None:
            return super().replicate_each(rows, seed)
        return link[1](self.linear_predictor(rows) + noise)

    def shared_noise(self, rows: Rows, seed: int) -> Array | None:
        """As (draw, 1), what `replicate_each` adds to η, if that is the same for all these rows."""
        is_plain = all(np.isnan(rows.arrays[k]).all() for k in self._design.auxiliary_arrays)
        if not (is_plain and (link := self._noise_link)):
            return None
        if (noise := self._noises.get(seed)) is None:
            one = self._probes[:1]
            noise = link[0](super().replicate_each(one, seed)) - self.linear_predictor(one)
            self._noises = {seed: noise}
        return noise

    def predictive_ends(self, rows: Rows, prob: float, seed: int) -> Array | None:
        if not self._count_arguments:
            return None
        mean, *dispersion = self._count_arguments(self.linear_predictor(rows), rows)
        if dispersion:
            if (shape := dispersion[0].reshape(len(mean), -1)).shape[1] > 1:
                return None
            mean = np.exp(mean) * (np.random.default_rng(seed).standard_gamma(shape) / shape)
        return count_ends(mean, prob, seed)

    def log_likelihood(self, rows: Rows) -> Array:
        return self._log_likelihood(*self._inputs(rows), rows.response)[0]

    def survival(self, rows: Rows, times: Sequence[float]) -> Array:
        """Under a model of times to an event, each row's chance of none by each of these."""
        eta = self.linear_predictor(rows)
        chances = empty_stack(len(times), eta)
        for time, own in zip(times, chances, strict=True):
            np.exp(self._log_survival(eta, rows, np.array(time, float))[0], out=own)
        return chances.transpose(1, 2, 0)

    def components(self, rows: Rows) -> dict[str, Array]:
        """Each curve with its straight part, centred. One by level takes each row's own level."""
        terms, taken = self._design.terms, set[int]()
        classes = next((term.classes for term in self._terms.values() if term.classes), [])
        spans = dict(
            zip(map(frozenset, terms.formula.terms), terms.layout.term_columns, strict=True)
        )
        curves: dict[str, Array] = {}
        for term in (term for term in terms.special if isinstance(term, Term) and term.is_curve):
            values = term.curve(rows, self._draws)
            # A straight part that two curves share goes to the first.
            own = {column for part in term.fixed_parts for column in spans[frozenset(part)]}
            if columns := sorted(own - taken):
                slopes = self._draws["coefficients"].reshape(len(values), -1, values.shape[2])
                values += (rows.predictors - self._design.means)[:, columns] @ slopes[:, columns]
            taken |= own
            curves |= zip(curve_names(term.label, classes), values.transpose(2, 0, 1), strict=True)
        return curves

    def doubts(self, rows: Rows) -> str:
        doubts = (
            term.doubts(rows, terms)
            for terms in self._design.all_terms.values()
            for term in terms.special
            if isinstance(term, Term)
        )
        return " ".join(dict.fromkeys(filter(None, doubts)))

    def _noise_cumulant(self, t: float) -> Tensor | None:
        return self._family.noise_cumulant(t, self._parameters)

    def _undrawn(self, mean: Tensor) -> Tensor:
        """PyMC's formulas take their shape from the random variable, which must not be drawn."""
        drawn = [v for v in ancestors([mean]) if v.owner and isinstance(v.owner.op, MeasurableOp)]
        zeros = pt.zeros(self._any_eta.shape)
        return graph_replace(mean, {v: zeros.astype(v.dtype) for v in drawn})

    def _arrays_of(self, rows: Rows) -> Mapping[str, Array]:
        return rows.arrays

    def _inputs(self, rows: Rows) -> list[Array]:
        return self._arrays([*self._variables, *self._data], self._draws, rows)

    def _arrays(self, names: Sequence[str], draws: Mapping[str, Array], rows: Rows) -> list[Array]:
        arrays = {**draws, **self._arrays_of(rows)}
        for name in self._terms.keys() & names:
            arrays |= self._terms[name].select(draws, rows)
        return [arrays[name] for name in names]

    def _over_draws(self, outputs: list[Tensor], *more: Tensor) -> Callable[..., list[Any]]:
        graph = Graph.of([*self._variables.values(), *self._data.values(), *more], outputs)
        return graph.stabilised(checked=False).batched(len(self._variables)).function()

    def _along_draws(self, rows: Rows) -> dict[str, Array]:
        """Stored so that loops run along the many draws, and not along a block's few rows."""
        limit = COPIED_NUMBERS if len(rows) > FEW_ROWS else COPIED_FOR_FEW
        for name, values in self._reordered.items():
            if values.size <= limit:
                self._reordered[name] = np.asfortranarray(values)
        return self._reordered

    @cached_property
    def _eta_of_inputs(self) -> Callable[..., list[Any]]:
        return self._over_draws([self._eta])

    def _of_eta(self, outputs: list[Tensor], *more: Tensor) -> Callable[..., list[Any]]:
        """A function of η, the rows and any `more`, which reads only the arrays that it must."""
        used = set(ancestors(outputs))
        variables, data = (
            {name: v for name, v in own.items() if v in used}
            for own in (self._variables, self._data)
        )
        graph = Graph.of([self._any_eta, *variables.values(), *data.values(), *more], outputs)
        function = graph.stabilised(checked=False).batched(1 + len(variables)).function()
        names = [*variables, *data]
        return lambda eta, rows, *rest: function(
            eta, *self._arrays(names, self._along_draws(rows), rows), *rest
        )

    def _of_rows(self, output: Tensor) -> Callable[[Rows], Array]:
        function = self._of_eta([output])
        return lambda rows: function(self.linear_predictor(rows), rows)[0]

    @cached_property
    def _mean(self) -> Callable[[Rows], Array]:
        with suppress(NotImplementedError):
            mean = self._observation.mean(self._any_eta, self._parameters)
            return self._of_rows(self._undrawn(mean))
        inverse_link = self._of_rows(self._family.link_function.inverse(self._any_eta))
        training = self._design.auxiliaries.unrecorded(self._design.training)
        each = self._observation.logp(self._observed, self._any_eta, self._parameters)
        density = self._of_eta([each], self._observed)

        def log_density(rows: Rows, value: Array) -> Array:
            return density(self.linear_predictor(rows), rows, np.full(len(rows), value))[0]

        return numerical_mean(self, training, inverse_link, log_density)

    @cached_property
    def _log_likelihood(self) -> Callable[..., list[Any]]:
        each = self._observation.logp(self._observed, self._eta, self._parameters)
        return self._over_draws([each], self._observed)

    @cached_property
    def _log_survival(self) -> Callable[..., list[Any]]:
        time = pt.dscalar()
        tails = self._observation.log_tails(
            time, self._any_eta, self._parameters, pt.constant(True)
        )
        return self._of_eta([tails[1]], time)

    @cached_property
    def _chances(self) -> Callable[[Rows], Array]:
        """As (class, draw, row)."""
        outcome = self._family.likelihood(self._any_eta, self._parameters)
        if known := class_chances(outcome):
            arguments = self._of_eta(known[0])
            return lambda rows: known[1](*arguments(self.linear_predictor(rows), rows))
        codes = self._design.response.reported_classes
        each = [pm.logp(outcome, self._observed + code) for code in codes]
        log_chances = self._of_eta(each, self._observed)

        def chances(rows: Rows) -> Array:
            logs = log_chances(self.linear_predictor(rows), rows, np.zeros(len(rows), np.int64))
            return (
                np.exp(logs) if len(logs) > 1 else np.stack([-np.expm1(logs[0]), np.exp(logs[0])])
            )

        return chances

    @cached_property
    def _probes(self) -> Rows:
        """The training rows with the least and the greatest response, and one more."""
        training = self._design.training
        chosen = [len(training) // 2, training.response.argmin(), training.response.argmax()]
        return self._design.auxiliaries.unrecorded(training[chosen])

    @cached_property
    @np.errstate(all="ignore")
    def _noise_link(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]] | None:
        """A function and its inverse, if that of a response is η plus a noise that rows share."""
        design = self._design
        if design.response.discrete or design.formula.parameters or design.needed_to_simulate:
            return None
        eta, drawn = self.linear_predictor(self._probes), super().replicate_each(self._probes, 0)
        for link in ((np.asarray, np.asarray), (np.log, np.exp)):
            misses = np.ptp(link[0](drawn) - eta, axis=1)
            if (misses < 1e-9 * np.ptp(eta, axis=1).mean()).all():
                return link
        return None

    @cached_property
    def _count_arguments(self) -> Callable[..., list[Any]] | None:
        """A Poisson's mean, or a negative binomial's log mean and its dispersion."""
        if not self._design.response.discrete or self._design.formula.parameters:
            return None
        node = self._observation.draw(self._any_eta, self._parameters).owner
        if getattr(node.op, "name", None) not in ("poisson", "log_negative_binomial"):
            return None
        return self._of_eta(list(node.op.dist_params(node)))

    @cached_property
    def _draw(self) -> Callable[..., list[Any]]:
        # Batching the random draw itself could share one noise among draws, so only its arguments
        # are batched.
        stacked = {k: pt.tensor(shape=(None, *v.type.shape)) for k, v in self._variables.items()}
        by_row = {name: self._parameters[name] for name in self._family.parameter_formulas}
        eta, *values = vectorised(
            [self._eta, *by_row.values()], {self._variables[k]: v for k, v in stacked.items()}
        )
        parameters = {**self._parameters, **{name: v[:, None] for name, v in stacked.items()}}
        parameters |= zip(by_row, values, strict=True)
        outcome = self._observation.draw(eta, parameters)
        return random_function([*stacked.values(), *self._data.values()], [outcome])


class LinearPredictor(Predictor):
    """A regression's η in place of its estimate."""

    def __init__(self, regression: RegressionPredictor) -> None:
        self._regression = regression

    def estimate(self, rows: Rows) -> Array:
        return self._regression.linear_predictor(rows)

    def log_likelihood(self, rows: Rows) -> Array:
        raise NotImplementedError


def with_eta(rows: Rows, eta: Array) -> Rows:
    """Rows that bring their own linear predictor."""
    return rows.having(eta=np.atleast_3d(eta).transpose(1, 2, 0))


def curve_names(label: str, classes: Sequence[str]) -> list[str]:
    return [f"{label} | {name}" for name in classes] or [label]


def _like(array: Array) -> Tensor:
    return pt.tensor(dtype=str(array.dtype), shape=(None,) * array.ndim)
