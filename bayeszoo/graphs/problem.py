"""What a model hands to a sampler: a PyMC model, and any shortcuts to its posterior."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pymc as pm
from scipy import sparse

from bayeszoo._support.arrays import Array
from bayeszoo._support.runtime import Runtime
from bayeszoo.graphs.graph import Tensor

ROW = "row"


class ClosedForm(Protocol):
    """A posterior that can be drawn from directly."""

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Independent draws of the model's parameters by name, stacked on the first axis."""

    def log_evidence(self) -> tuple[float, float]:
        """The log marginal likelihood, and a bound on its numerical error."""


class SuppliedSampler(Protocol):
    """A model's own Markov chain, for a posterior that is no density over vectors."""

    name: str
    libraries: tuple[str, ...]  # whose versions a fit records

    def chain(
        self, draws: int, seed: int, done: Callable[[int], None]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """One chain's draws by name, and flat arrays of whatever else predictions need."""


class Elimination(Protocol):
    """Unknowns summed or integrated out of a model, exactly: the evidence stays the same."""

    @property
    def whole(self) -> pm.Model:
        """The model that has them."""

    @property
    def rest(self) -> pm.Model:
        """The model of the other unknowns, under the same names."""

    def restored(self, draws: Mapping[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Draws of all the free variables of `whole`, given draws of those of `rest`."""


class Collapse(Protocol):
    """All unknowns but a few scales, integrated out exactly. Scales come by name, in batches.

    Attributes:
        integrated: The names of those other unknowns.
        unimodal: Whether the scales' priors and terms give no reason to look for a second mode.
        work: About how many numbers the likelihood holds for one point.
    """

    integrated: Collection[str]
    unimodal: bool
    work: int

    def log_likelihood(self, scales: Mapping[str, Array], runtime: Runtime) -> Array:
        """Normalised, so that the evidence stays the same. It is -inf unless `is_accurate`."""

    def is_accurate(self, scales: Mapping[str, Array]) -> Array:
        """Whether rounding leaves the log likelihood intact, which it may not at tiny scales."""

    def restored(
        self, scales: Mapping[str, Array], rng: np.random.Generator, runtime: Runtime
    ) -> dict[str, Array]:
        """Draws of all the whole model's variables and deterministics, given the scales."""


@dataclass(frozen=True)
class Reparameterisation:
    """A change of coordinates that makes a posterior rounder without changing it.

    Samplers move a stand-in for `variable`, one of the model's value variables. Its real value is
    `value`, an expression in which `variable` means that stand-in.
    """

    variable: Tensor
    value: Tensor
    log_jacobian: Tensor = 0.0


@dataclass(frozen=True, eq=False)
class NestedTerm:
    """Normal effects, as a (unit, effect) array, of units that each lie within one `parent`.

    Attributes:
        whitener: Turns a unit's effects into standard normals. `log_det` is its log determinant.
        codes: Each row's unit.
        values: What each effect is multiplied by, as (row, effect).
        parents: Each unit's unit in the term before. In the first term, itself.
    """

    variable: Tensor
    whitener: Tensor
    log_det: Tensor
    codes: Array
    values: Array
    parents: Array


@dataclass(frozen=True, eq=False)
class Nesting:
    """Terms, from the coarsest to the finest, that enter the likelihood only by adding to η.

    Expressions are in the model's other variables, and in its data.

    Attributes:
        eta: What those variables add to η.
        log_likelihood: Each row's, given `whole_eta`.
        precision_ratio: A factor by which those variables scale its curvature in η.
        rows: The arrays of the data, with each row's `multiplicity`. Near the posterior, a row's
            log likelihood has about the derivative `precision_ratio` × (`score` − `curvature` × η).
    """

    terms: tuple[NestedTerm, ...]
    eta: Tensor
    whole_eta: Tensor
    log_likelihood: Tensor
    precision_ratio: Tensor
    rows: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class LinearForm:
    """`eta` stands for `columns @ slopes + level`, of which only the `columns` are data."""

    eta: Tensor
    columns: Tensor
    slopes: Tensor
    level: Tensor


@dataclass(frozen=True, eq=False)
class Rowwise:
    """Each row's `log_likelihood`, in the forms' `eta`, the data and the other variables."""

    forms: tuple[LinearForm, ...]
    log_likelihood: Tensor


@dataclass(frozen=True, eq=False)
class SparseForm:
    """A linear predictor: the sum of each variable, flat, times its `columns`, and a remainder.

    Attributes:
        shift: Stands for something added to it, as (row, copy). Each class has a copy.
        reach: A change in it that is large, but not absurd.
    """

    columns: Mapping[Tensor, sparse.csr_array]
    shift: Tensor
    copies: int
    reach: float


@dataclass(frozen=True, eq=False)
class PriorBlock:
    """A flat variable's precision: each entry adds its value times `weights[source]`.

    Attributes:
        constraints: Orthonormal columns, to which the variable is orthogonal.
    """

    row: Array
    column: Array
    values: Array
    source: Array
    weights: Tensor
    constraints: Array


@dataclass(frozen=True, eq=False)
class LatentGaussian:
    """What it takes to approximate the coefficients' posterior, given the other variables.

    Attributes:
        priors: Those of the latent terms. The forms' other variables are fixed coefficients.
        log_likelihood: The total over the `rows`, in the variables and the forms' shifts.
    """

    forms: tuple[SparseForm, ...]
    priors: Mapping[Tensor, PriorBlock]
    log_likelihood: Tensor
    rows: int


@dataclass(frozen=True)
class Problem:
    """A posterior to sample.

    Attributes:
        model: The graph, which alone defines the posterior together with `row_weights`.
        row_weights: How often each observation counts. Giving it also promises that the
            likelihood is a sum along the `ROW` dimension, so rows can be taken in blocks.
        reparameterisations: Applied in order, each to the graph that the one before it left.
        closed_form: Builds the exact posterior, where there is one.
        supplied_sampler: Builds the only sampler that can fit the model, where that is so.
        unimodal: Whether there is known to be only one mode.
        multimodal: Whether there are many shallow modes, which chains cross but no proposal covers.
        start: Where samplers begin, if PyMC's initial point means nothing in these coordinates.
        starts: More points for the search for modes to start from, as value variables end to end.
        is_searched: Whether those come from a search of the model's own, which saw no sign of more.
        standard: How many of the last coordinates those have made about standard normal,
            whatever the others are. Modes and curvature are sought in the others alone.
        integrated: Whether they are exactly so, which amounts to integrating them out.
        latent: Variables whose distribution is part of the model, and no prior of the user's.
        nesting: Describes the last variables, if they are effects that can be integrated out.
        rowwise: Builds the likelihood in a form that is quick to expand. Whatever comes of it is
            checked against the model's own.
        eliminations: The steps that led from the model as it was written to `model`.
        collapse: Builds the likelihood of the scales alone, or None if that would not pay.
        latent_gaussian: Builds the sparse structure of a model that has a field.
        is_stated: Whether the model is known to hold no other randomness than its variables.
        is_renumbered: Whether its `eliminations` give a mixture's components their numbers, so
            that the variables which samplers move are not those of the same names in the draws.
        deferred: A costly shortcut that a `collapse` has no use for, and that is yet to be taken.
    """

    model: pm.Model
    row_weights: Tensor | None = None
    reparameterisations: tuple[Reparameterisation, ...] = ()
    closed_form: Callable[[], ClosedForm] | None = None
    supplied_sampler: Callable[[], SuppliedSampler] | None = None
    unimodal: bool = False
    multimodal: bool = False
    start: Array | None = None
    starts: tuple[Array, ...] = ()
    standard: int = 0
    integrated: bool = False
    latent: tuple[str, ...] = ()
    nesting: Nesting | None = None
    rowwise: Callable[[], Rowwise] | None = None
    eliminations: tuple[Elimination, ...] = ()
    collapse: Callable[[], Collapse | None] | None = None
    latent_gaussian: Callable[[], LatentGaussian] | None = None
    is_stated: bool = False
    is_renumbered: bool = False
    is_searched: bool = False
    deferred: Callable[["Problem"], "Problem"] | None = None

    def with_all_shortcuts(self) -> "Problem":
        return self.deferred(replace(self, deferred=None)) if self.deferred else self

    def row_arrays(self) -> dict[str, Array]:
        """The model's data that run along the `ROW` dimension."""
        return {
            data.name: data.get_value(borrow=True)
            for data in self.model.data_vars
            if self.model.named_vars_to_dims.get(data.name, ())[:1] == (ROW,)
        }

    def after(self, elimination: Elimination) -> "Problem":
        return Problem(elimination.rest, eliminations=(*self.eliminations, elimination))

    @property
    def is_plain(self) -> bool:
        """Whether nothing is known of it but its graph, as of a user's own model."""
        return self.needs_mode_search and not self.reparameterisations and self.row_weights is None

    @property
    def is_recentred(self) -> bool:
        """Whether its reparameterisations were measured at `start`, and may not suit it."""
        return self.start is not None

    @property
    def needs_mode_search(self) -> bool:
        """Many shallow modes are no more worth listing than one is."""
        return not (self.unimodal or self.multimodal)
