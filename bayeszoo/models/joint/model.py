"""`Joint`: several regressions, fitted together."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from bayeszoo.errors import InputError, listing, require_choice, require_flag, unknown
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.terms import response_of
from bayeszoo.models.families.base import Regression
from bayeszoo.priors.prior import Prior


@dataclass(frozen=True, init=False, repr=False)
class Joint:
    """Regressions of several responses on one table.

    Terms on the same groups are correlated across the parts. So is the noise of `Linear` parts,
    unless one is the other's predictor. A row that lacks one response still counts for the rest.

    Attributes:
        parts: Two or more regressions, each with its own settings and priors.
        correlate_noise: Whether the noise of `Linear` parts is correlated.
        correlate_groups: Whether terms on the same groups are.
        cor: An LKJ prior on those correlations.

    Example:
        ```python
        both = bz.Joint(bz.Linear("mpg ~ weight"), bz.Linear("acceleration ~ weight"))
        fit = bz.fit(both, bz.dataset("auto"), seed=1)
        print(fit.summary(), bz.effects(fit["mpg"]))
        ```
    """

    parts: tuple[Regression, ...]
    correlate_noise: bool = True
    correlate_groups: bool = True
    cor: Prior | None = None

    def __init__(
        self,
        *parts: Regression,
        correlate_noise: bool = True,
        correlate_groups: bool = True,
        cor: Prior | None = None,
        **others: Any,
    ) -> None:
        for name in others:
            require_choice("setting of Joint:", name, [field.name for field in fields(self)[1:]])
        for part in parts:
            if not isinstance(part, Regression):
                raise InputError(
                    "Joint takes regressions, as in bz.Joint(bz.Linear('a ~ x'), "
                    f"bz.Poisson('b ~ x')), and not {part!r}."
                )
        if len(parts) < 2:
            raise InputError("Joint takes two or more regressions. Fit one by itself.")
        require_flag("correlate_noise", correlate_noise)
        require_flag("correlate_groups", correlate_groups)
        if cor is not None and getattr(cor, "distribution", None) != "LKJ":
            raise InputError(f"cor must be like bz.Prior('LKJ', eta=2), not {cor!r}.")
        values = parts, correlate_noise, correlate_groups, cor
        for field, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, field.name, value)
        self._require_same_table()

    @property
    def responses(self) -> list[str]:
        """The left side of each formula, by which its part is known."""
        return [_left_side(part).label for part in self.parts]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)[1:]}
        return {field.name: value for field, value in values.items() if value != field.default}

    def __getitem__(self, response: str) -> Regression:
        """The part for a response."""
        return self.parts[self.responses.index(self.response_named(response))]

    def response_named(self, name: object) -> str:
        """A response such as `log(y)` also goes by its one column."""
        sides = [*map(_left_side, self.parts)]
        found = [side for side in sides if side.label == name]
        if not (found := found or [side for side in sides if list(side.columns) == [name]]):
            raise unknown("response", name, self.responses)
        return found[0].label

    def _require_same_table(self) -> None:
        if twice := _repeated(frozenset(_left_side(part).columns) for part in self.parts):
            raise InputError(
                f"Two parts are of {listing(sorted(twice[0]))}, so its rows would count twice. To "
                "choose between them, fit each and use bz.compare_models."
            )
        if len({part.counts for part in self.parts}) > 1:
            raise InputError("A row stands for so many in every part, so all need the same counts.")

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self.settings.items())
        return f"Joint({', '.join([*map(repr, self.parts), *settings])})"


def _left_side(part: Regression) -> Expression:
    if (response := response_of(part.formula)) is None:
        raise InputError(f"{part!r} needs a response on the left of '~'.")
    return response


def _repeated[T](items: Iterable[T]) -> list[T]:
    every = list(items)
    return [item for item in every if every.count(item) > 1]
