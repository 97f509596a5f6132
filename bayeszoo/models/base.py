"""What every model offers."""

import inspect
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo import terms  # noqa: F401  It adds the special terms to formulas.
from bayeszoo._support.arrays import Array
from bayeszoo._support.docstrings import with_inherited_attributes
from bayeszoo.data.design import Design
from bayeszoo.data.missing.multiple import missing_values
from bayeszoo.data.preparation import check_repairs
from bayeszoo.data.rows import Rows
from bayeszoo.data.stages import Specification, design_of
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, require_choice
from bayeszoo.formula.terms import read_tokens
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import ROW, Problem
from bayeszoo.graphs.simulation import forward_draws
from bayeszoo.io.matrices import Matrices
from bayeszoo.models.criticism import Criticism
from bayeszoo.models.unobserved import Unobserved
from bayeszoo.models.wording import Wording
from bayeszoo.predictor import Predictor
from bayeszoo.priors.prior import Prior
from bayeszoo.properties import Part, Parts, Property

# Among a fit's draws: each one's position, so that a model with no parameter can count them.
DRAW = "_draw"


@dataclass(frozen=True, repr=False)
class Model(Wording, Criticism, Part):
    """Frozen settings, with no data and no state.

    Attributes:
        formula: Such as `"y ~ x + log(z)"`.
        impute: Whether to fill gaps in predictors with the training median or commonest level.
            With `"multiple"`, a regression draws them many times, and its intervals allow for
            that. Otherwise rows with gaps are dropped.
        drop_correlated: Leave out a numeric term whose correlation with an earlier one is above
            this in size.
    """

    formula: str
    _: KW_ONLY
    impute: bool | Literal["multiple"] = False
    drop_correlated: float | None = None

    # Whether the response is always one of classes.
    classifies: ClassVar[bool] = False
    # In the order of their definition, so that a saved fit finds its class unregistered.
    subclasses: ClassVar[list[type["Model"]]] = []

    # The others are for its terms, its observation model and its table to declare.
    has_say_in = ~(
        Property.RANDOM_SAMPLE
        | Property.COMPLETE_TABLE
        | Property.FIXED_EFFECTS
        | Property.PLAIN_LIKELIHOOD
        | Property.EXACT_RESPONSE
        | Property.EXACT_PREDICTORS
    )

    def parts(self, design: Design) -> Parts:
        return Parts([self]) | design.parts

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Model.__repr__  # type: ignore[method-assign]
        cls.__doc__ = with_inherited_attributes(cls)
        Model.subclasses.append(cls)

    def __new__(cls, *positional: Any, **settings: Any) -> Self:
        # Python's own TypeError would not say which settings exist.
        if len(positional) > 1:
            raise InputError(f"{cls.__name__} takes a formula; give other settings by name.")
        valid = [field.name for field in fields(cls)]
        for name in settings:
            if name in inspect.get_annotations(cls) and "__dataclass_fields__" not in vars(cls):
                raise InputError(
                    f"To take the setting {name!r}, {cls.__name__} needs the decorator "
                    "@dataclass(frozen=True, kw_only=True)."
                )
            require_choice(f"setting of {cls.__name__}:", name, valid)
        if positional and "formula" in settings:
            raise InputError("The formula is given twice.")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        read_tokens(self.formula)
        check_repairs(self.impute, self.drop_correlated)
        self._require_for_imputing(Parts([self]))

    def _require_for_imputing(self, parts: Parts) -> None:
        """A missing value is drawn by its own row's likelihood, which must be a true one."""
        needs = Property.REGRESSION | Property.FULL_DISTRIBUTION
        needs |= Property.TRUE_LIKELIHOOD | Property.INDEPENDENT_ROWS
        if self.impute == "multiple":
            parts.require("impute='multiple'", needs, "Use impute=True.")

    @classmethod
    def family(cls) -> str:
        """The model's name on the command line and in saved files, such as `negative-binomial`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", cls.__name__).lower()

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)[1:]}
        return {
            field.name: dict(value) if isinstance(value, Mapping) else value
            for field, value in values.items()
            if value != field.default
        }

    @property
    def matrices(self) -> Matrices:
        """Those of its settings that hold a labelled matrix for each of some columns."""
        return {}

    @property
    def estimates_mean(self) -> bool:
        """Whether an estimate is the expected response, and not some quantile of it."""
        return self.has(Property.FULL_DISTRIBUTION)

    @abstractmethod
    def design(self, data: object, saved: State | None = None) -> Design:
        """Bind the formula to a training table."""

    def _design(self, data: object, saved: State | None, **options: Any) -> Design:
        options |= {"missing": missing_values(self.impute), "drop_correlated": self.drop_correlated}
        specification = Specification(self.formula, **options)
        if isinstance(data, Unobserved):
            return data.design(specification, saved)
        design = design_of(specification, data, saved)
        self._require_for_imputing(design.parts)
        return design

    @abstractmethod
    def build(self, design: Design, rows: Rows) -> pm.Model:
        """The graph that observes `rows`. Default priors follow the design's training rows."""

    def graph(self, design: Design) -> pm.Model:
        """The graph that is fitted: on the training rows, each with its weight."""
        return self.build(design, design.training)

    def problem(self, design: Design, rows: Rows) -> Problem:
        """The same posterior as `build` gives, in the form that is quickest to sample."""
        return Problem(self.build(design, rows))

    @abstractmethod
    def labels(self, design: Design) -> dict[str, list[str]]:
        """The variables to report, each with a label for every element."""

    def draws_in(self, idata: xr.DataTree) -> dict[str, Array]:
        """Each variable's posterior draws, with all chains on one first axis."""
        group = idata["posterior"]
        arrays = {name: group.variables[name].values for name in group.data_vars}
        draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in arrays.items()}
        return draws | {DRAW: np.arange(group.sizes["chain"] * group.sizes["draw"])}

    def by_label(self, design: Design, draws: Mapping[str, Array]) -> dict[str, Array]:
        """Draws of the graph's variables, as one vector for each label."""
        return {
            label: draws[variable].reshape(len(draws[variable]), -1)[:, position]
            for variable, labels in self.labels(design).items()
            for position, label in enumerate(labels)
        }

    def numbered_like(
        self, design: Design, draws: Mapping[str, Array], like: Mapping[str, Array]
    ) -> Mapping[str, Array]:
        """The draws, with any parts that can trade places numbered as they are in `like`."""
        return draws

    def priors_record(self, design: Design) -> dict[str, Any] | None:
        """The priors as plain data for a saved fit, if the model can be given them again."""
        return None

    def without_priors(self) -> Self:
        """The same likelihood under default priors."""
        priors = [name for name, value in self.settings.items() if isinstance(value, Prior)]
        cleared: dict[str, Any] = dict.fromkeys(priors)
        return replace(self, **cleared)

    def prior_draws(self, design: Design, count: int, rng: np.random.Generator) -> dict[str, Array]:
        if not self.has(Property.CONDITIONAL):
            raise InputError(f"{type(self).__name__} cannot simulate a response from its prior.")
        row = design.training[:1]
        # No prior depends on this row, and PyMC takes no NaN for what is yet to be observed.
        blank = {name: np.ones(a.shape) for name, a in row.arrays.items() if np.isnan(a).any()}
        graph = self.build(design, row.having(**blank))
        return forward_draws(graph, graph.unobserved_RVs, count, rng) | {DRAW: np.arange(count)}

    def prior_predictor(self, design: Design, draws: Mapping[str, Array]) -> Predictor:
        """For draws from the prior, with no regard to the training responses."""
        return self.predictor(design, draws)

    def simulate(
        self, design: Design, draws: Mapping[str, Array], rows: Rows, rng: np.random.Generator
    ) -> Array:
        """Responses at these rows for draws from the prior, with no regard to the training ones."""
        return self.prior_predictor(design, draws).replicate(rows, rng)

    def simulated_rows(
        self, design: Design, draws: Mapping[str, Array], rng: np.random.Generator
    ) -> Iterator[Rows]:
        """For each draw from the prior, the training rows as they would have been recorded."""
        for simulated in self.simulate(design, draws, design.training, rng):
            yield design.response.observing(design.training, simulated)

    @abstractmethod
    def predictor(self, design: Design, draws: Mapping[str, Array]) -> Predictor:
        """Predictions from draws of the graph's variables, stacked on their first axis."""

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({self.formula!r}{settings})"


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("bayeszoo.")


def declare_rows(rows: Rows) -> dict[str, Tensor]:
    """Add the rows' arrays to the current model as data."""
    data = {}
    for name, array in rows.arrays.items():
        is_matrix = name.endswith("predictors")
        across = f"{name.removesuffix('predictors')}term" if is_matrix else f"{name}_column"
        dims = (ROW, across)[: array.ndim]
        # As floats, because pm.Data would narrow large counts to 32 bits.
        data[name] = pm.Data(name, array.astype(float, copy=False), dims=dims)
    return data
