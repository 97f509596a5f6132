"""Nonlinear regression."""

from abc import ABCMeta
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.data.rows import Rows
from bayeszoo.data.state import State
from bayeszoo.errors import InputError, listing, require_choice, unknown
from bayeszoo.findings import Finding
from bayeszoo.formula.terms import Formula, response_of
from bayeszoo.graphs.problem import Problem
from bayeszoo.models.base import Model, is_ours
from bayeszoo.models.criticism import Draws
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.linear import Linear
from bayeszoo.models.nonlinear import findings, wording
from bayeszoo.models.nonlinear.approach import peaks_of, started_at
from bayeszoo.models.nonlinear.choice import family_given, name_of
from bayeszoo.models.nonlinear.curve import Curve
from bayeszoo.models.nonlinear.mean import Mean
from bayeszoo.models.nonlinear.outcome import CurveOutcome
from bayeszoo.models.nonlinear.parameter import Parameter
from bayeszoo.models.nonlinear.search import Peak
from bayeszoo.models.regression.linear_predictor import centred_intercept
from bayeszoo.models.unobserved import table_of
from bayeszoo.observation.links import Link
from bayeszoo.priors.prior import Prior, listed_priors
from bayeszoo.properties import Property

# A fit and its verdict need the same search.
_PEAKS: WeakKeyDictionary[Rows, dict["Curved", list[Peak]]] = WeakKeyDictionary()


class _ByFamily(ABCMeta):
    """`family` chooses the class. It cannot be a field, since every model has such a method."""

    def __call__(cls, *positional: Any, **settings: Any) -> Any:
        if (family := settings.pop("family", None)) is None:
            return super().__call__(*positional, **settings)
        if not is_ours(cls):
            raise InputError(f"{cls.__name__} is a class of your own, and so has its family.")
        return _under(family_given(family))(*positional, **settings)


@dataclass(frozen=True, kw_only=True)
class Curved(Regression, metaclass=_ByFamily):
    """What a curve changes in a family. It comes before that family among a class's bases."""

    parameters: Mapping[str, Prior] | None = field(default=None, hash=False)
    varying: Mapping[str, str] | None = field(default=None, hash=False)

    base: ClassVar[type[Regression]]
    bends, class_settings = True, ("family",)

    @property
    def properties(self) -> Property:
        return super().properties & ~Property.LINEAR_PREDICTOR

    @property
    def ratio(self) -> None:
        return None

    # The settings.

    @property
    def settings(self) -> dict[str, Any]:
        return ({} if self.base is Linear else {"family": name_of(self.base)}) | super().settings

    def __post_init__(self) -> None:
        for name in ("parameters", "varying"):
            if isinstance(value := getattr(self, name), Mapping):
                object.__setattr__(self, name, {str(key): item for key, item in value.items()})
        if not (self.parameters and isinstance(self.parameters, dict)):
            raise InputError(
                "Nonlinear needs a prior for each parameter of its curve, as in "
                "parameters={'top': bz.Prior('LogNormal', mu=5, sigma=2)}."
            )
        self._refuse_shrinkage()
        reserved = [*self.own_settings, "sigma", "response", *self.auxiliary_kinds]
        if taken := [name for name in self.parameters if name in reserved]:
            raise InputError(f"The likelihood uses the name {listing(taken)}. Rename yours.")
        super().__post_init__()
        _ = self.curve, self.unknowns  # what is wrong with them is refused now, and not at the fit
        self._check_varying()
        self._check_family()
        for name in ("intercept", "drop_correlated"):
            if getattr(self, name) is not None:
                raise InputError(f"Nonlinear takes no {name}.")

    def _refuse_shrinkage(self) -> None:
        priors = listed_priors("parameters", self.parameters)
        for prior in priors + listed_priors("coefficients", self.coefficients):
            if prior.shrinks:
                raise InputError(
                    f"Nonlinear takes no {prior.distribution}, because its parameters have no unit "
                    "in common. To hold a slope near zero, give it a narrow Normal or Laplace."
                )

    def _check_family(self) -> None:
        if self.shrinkage:
            raise InputError(f"A curve has no slopes for {self.base.__name__} to shrink.")
        if not self.has(Property.FULL_DISTRIBUTION):
            raise InputError(f"The curve is a family's mean, and {self.base.__name__} has none.")
        _ = self.curve_mean

    def _check_varying(self) -> None:
        if not isinstance(self.varying, dict | None):
            raise InputError(f"varying must be like {{'top': '~ (1 | g)'}}, not {self.varying!r}.")
        for name, text in (self.varying or {}).items():
            require_choice("parameter in varying:", name, self.unknowns)
            if not (isinstance(text, str) and "~" in text and response_of(text) is None):
                raise InputError(f"The formula for {name} must be like '~ x', not {text!r}.")
        if not isinstance(self.coefficients, dict | None):
            raise InputError(
                "Each parameter has its own units, so give coefficients by label, as in "
                "{'x | log(top)': prior}."
            )

    @property
    def curve(self) -> Curve:
        return Curve.parse(self.formula, self.parameters or ())

    @property
    def curve_mean(self) -> Mean:
        return Mean.of(self, self.base.__name__)

    @property
    def unknowns(self) -> dict[str, Parameter]:
        return {name: Parameter.of(name, prior) for name, prior in (self.parameters or {}).items()}

    @property
    def parameter_formulas(self) -> dict[str, str]:
        return {**(self.varying or {}), **super().parameter_formulas}

    def link_of(self, parameter: str) -> Link:
        own = self.unknowns.get(parameter)
        return own.link if own else super().link_of(parameter)

    def spread_of(self, parameter: str) -> float:
        own = self.unknowns.get(parameter)
        return own.spread if own else super().spread_of(parameter)

    def label_ending(self, parameter: str | None) -> str:
        own = self.unknowns.get(parameter or "")
        return f" | {own.linked_name}" if own else super().label_ending(parameter)

    # The table.

    def design(self, data: object, saved: State | None = None) -> Design:
        table, curve = table_of(data), self.curve
        if shared := [name for name in self.unknowns if name in table]:
            raise InputError(
                f"{listing(shared)} is both a parameter and a column of the table. Rename one."
            )
        for name in curve.columns:
            if name not in table:
                error = unknown("name in the curve:", name, [*self.unknowns, *table.columns])
                raise InputError(f"{error} If it is a parameter, give its prior in parameters.")
        design = super().design(data, saved)
        design.parts.require("Nonlinear", Property.RANDOM_SAMPLE)
        for item, span in zip(curve.inputs, design.terms.layout.term_columns, strict=True):
            if item in design.levels or len(span) != 1:
                raise InputError(
                    f"The curve needs one number for each row, and {item.label!r} is not that. "
                    "For levels, let a parameter vary, as in varying={'top': '~ state'}."
                )
        for name, text in (self.varying or {}).items():
            if not design.all_terms[name].formula.intercept:
                raise InputError(
                    f"{name} itself is the intercept of {text!r}, so leave out '0 +' or '- 1'."
                )
        return design

    def parsed(self, columns: Sequence[str]) -> Formula:
        text = self.curve.formula_of_inputs
        return Formula.of_model(text, columns, self.parameter_formulas, self.known)

    def _design(self, data: object, saved: State | None, **options: Any) -> Design:
        of_inputs = Linear(self.curve.formula_of_inputs, impute=self.impute)
        return of_inputs._design(data, saved, **options)

    def outcome(self, design: Design) -> CurveOutcome:
        varying = list(self.varying or {})
        return CurveOutcome(self, design, self.curve, self.curve_mean, self.unknowns, varying)

    def problem(self, design: Design, rows: Rows) -> Problem:
        model = self.build(design, rows.merged())
        centred = [r for t in design.all_terms.values() for r in centred_intercept(t, rows, model)]
        problem = Problem(model, model["multiplicity"], tuple(centred))
        return started_at(problem, self._peaks(design, rows), self.outcome(design), rows)

    def _peaks(self, design: Design, rows: Rows) -> list[Peak]:
        found = _PEAKS.setdefault(rows, {})
        if self not in found:
            found[self] = peaks_of(self.outcome(design), rows)
        return found[self]

    # Criticism and wording.

    def design_findings(self, design: Design) -> Iterable[Finding]:
        peaks, labels = self._peaks(design, design.training), self.labels(design)
        slopes = [label for k in self.unknowns for label in labels.get(f"{k}_coefficients", [])]
        yield from super().design_findings(design)
        yield from findings.unidentified(peaks[0], [*self.unknowns, *slopes])
        yield from findings.conflict(peaks[0])
        yield from findings.bounded_by_range(peaks[0], self.curve_mean.range)
        if not peaks[0].approximation:
            yield from findings.several_modes(peaks, fatal=False)

    def fatal_findings(self, design: Design, draws: Draws) -> Iterable[Finding]:
        yield from super().fatal_findings(design, draws)
        peaks = self._peaks(design, design.training)
        # Group effects are sampled in coordinates that suit the first peak alone.
        if peaks[0].approximation:
            yield from findings.several_modes(peaks, fatal=True)

    def prior_scores(self, design: Design, draws: Draws) -> dict[str, Array]:
        # The curve's own priors have no defaults to be compared with, so `conflict` judges them.
        priors = self.outcome(design).priors
        noise = {name: prior for name, prior in priors.scales.items() if name in self.own_settings}
        return replace(priors, scales=noise).normal_scores(self.labels(design), draws)

    def describe_priors(self, design: Design) -> dict[str, str]:
        described = super().describe_priors(design)
        own = {name: described.pop(p.variable) for name, p in self.unknowns.items()}
        return own | described

    def equations(self, design: Design) -> list[str]:
        return wording.equations(super().equations(design), self.outcome(design))

    def reading(self, design: Design) -> str:
        return wording.reading(self.outcome(design))


@dataclass(frozen=True, kw_only=True)
class Nonlinear(Curved, Linear):
    """A response whose mean is a curve that you write out, with named parameters.

    The formula's right side is arithmetic, and not a list of terms. No starting values are needed.

    Attributes:
        parameters: Each parameter's prior. Every other name in the formula is a column.
        varying: For some of them, a formula such as `"~ state + (1 | g)"`. It is for the log of a
            parameter whose prior is positive. The prior is then on the value at each factor's
            baseline, with numbers at their means, in a typical group.
        family: The likelihood, such as `bz.Binomial`, whose own settings are then given here too.
            The curve is its mean, or its chance, with no link. By default the noise is normal.
        sigma: The noise's standard deviation: a prior, a known number, or a formula for its log.

    Example:
        ```python
        wide = bz.Prior("LogNormal", mu=0, sigma=5)
        model = bz.Nonlinear("foodexp ~ a * income^b", parameters={"a": wide, "b": wide})
        bz.fit(model, bz.dataset("engel"), seed=1)
        ```
    """

    base = Linear


@cache
def _under(family: type[Regression]) -> type[Curved]:
    """`Nonlinear`, with this family in the place of `Linear`."""
    if family is Linear:
        return Nonlinear
    kind: Any = make_dataclass(
        Nonlinear.__name__,
        [(own.name, own.type, copy(own)) for own in fields(family)[1:]],  # with its own defaults
        bases=(Curved, family),
        namespace={"base": family, "__reduce__": _pickled},
        module=__name__,
        frozen=True,
        kw_only=True,
    )
    Model.subclasses.remove(kind)  # the zoo has one Nonlinear
    return Nonlinear.register(kind)


def _pickled(model: Curved) -> tuple[Any, tuple[str]]:
    """Another process has yet to make its class."""
    settings: dict[str, Any] = model.settings | {"family": model.base}
    return partial(Nonlinear, **settings), (model.formula,)
