"""A special term, such as `s(x)` or `(1 | g)`, as a formula and a table see it."""

import ast
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.formula.expressions import Expression
from bayeszoo.formula.functions import FUNCTIONS, Function, Memory
from bayeszoo.formula.groups import Groups
from bayeszoo.formula.operators import Term
from bayeszoo.io.matrices import Matrices
from bayeszoo.properties import Part, Property


class Evaluated(Protocol):
    """Typed, complete rows, on which a formula's expressions can be evaluated."""

    table: pd.DataFrame
    transforms: Memory  # saved with the fit, under each call's label
    levels: Mapping[Expression, list[Any]]
    factors: dict[Expression, Any]
    matrices: Matrices  # the model's, and only while terms learn

    def __len__(self) -> int: ...

    def basis(self, expression: Expression) -> Array: ...

    def vector(self, expression: Expression) -> Any: ...


class Ordering(NamedTuple):
    """Each row's series, as a code, and its time."""

    series: Array
    times: Array


class Blocks(NamedTuple):
    """Each row's block of space, as a code, and in words what the blocks are."""

    codes: Array
    description: str


class SpecialTerm(Part):
    """One call in a formula. Defining a subclass with a `function` adds that to all formulas.

    Attributes:
        name: Starts the names of its arrays and variables, such as `smooth_0`. Set before `learn`.
    """

    # The name that formulas call it by.
    function: ClassVar[str]
    # The arguments that it takes, and what `Evaluated` gives for the call.
    evaluation: ClassVar[Function]
    # Starts its `name`, and so is part of the format of saved fits.
    stem: ClassVar[str] = "term"
    # Whether the design matrix holds its columns, as it does a factor's.
    is_fixed: ClassVar[bool] = False
    # Whether it is a function of its columns that can be drawn.
    is_curve: ClassVar[bool] = False
    # Whether each of its coefficients rests on a few rows, which then rightly sway it.
    is_local: ClassVar[bool] = False
    # The labels of its parameters that a column could also have.
    reserved: ClassVar[tuple[str, ...]] = ()

    kinds: ClassVar[dict[str, Any]] = {}
    has_say_in = (
        Property.TRUE_LIKELIHOOD
        | Property.INDEPENDENT_ROWS
        | Property.PARAMETRIC
        | Property.FIXED_EFFECTS
    )

    name: str
    groups: Groups | None = None

    def __init_subclass__(cls, stands_in: bool = False) -> None:
        """One that `stands_in` takes its function's place only in the models that ask for it."""
        if "function" in vars(cls) and not stands_in:
            cls.kinds[cls.function] = cls
        if "evaluation" in vars(cls):
            FUNCTIONS[cls.function] = cls.evaluation

    def __init__(self, call: Expression) -> None:
        self.call = call

    @property
    def label(self) -> str:
        return self.call.label

    @property
    def title(self) -> str:
        return self.label

    @property
    def columns(self) -> list[str]:
        return self.call.columns

    def option(self, name: str) -> Expression | None:
        """An argument that was given by name."""
        node = self.call.option(name, len(self.call.arguments))
        is_none = node is None or (isinstance(node, ast.Constant) and node.value is None)
        return None if node is None or is_none else Expression.of(node)

    @property
    def by(self) -> Expression | None:
        return self.option("by")

    @property
    def period(self) -> float | None:
        """After `learn`, the distance at which it repeats, if it does."""
        return None

    @property
    def predictors(self) -> list[Expression]:
        """Its inputs that have effects to report, and whose missing values may be imputed."""
        return []

    @property
    def indices(self) -> list[Expression]:
        """Its numbers that only say where a row lies, such as a time."""
        return self.call.arguments

    @property
    def labels(self) -> list[Expression]:
        """Its inputs that only name sets of rows. New rows may have new ones."""
        return [self.by] if self.by else []

    @property
    def fixed_parts(self) -> list[Term]:
        """The ordinary terms that it brings with it."""
        return []

    @property
    def matrices_used(self) -> list[tuple[str, str]]:
        """After `learn`, the setting and column of each matrix that it took. Others are refused."""
        return []

    @property
    def relabelled(self) -> dict[Expression, str]:
        """The labels that it gives to factors of those."""
        return {}

    def check_table(self, predictors: list[Expression], table: pd.DataFrame) -> None:
        """Refuse a new fit's table, as it was given. A saved fit's is never checked."""

    def learn(self, training: Evaluated) -> None:
        """Keep what `encode` needs. This runs again on the same rows when a fit is loaded."""

    def encode(self, rows: Evaluated) -> dict[str, Array]:
        """Its arrays for any rows, with a row on the first axis, under names that start as its."""
        return {}

    def observed(self, rows: Evaluated) -> dict[str, Array]:
        """Arrays that replace those where the rows are real, and not made up by a question."""
        return {}

    def ordering(self, arrays: Mapping[str, Array]) -> Ordering | None:
        """If it puts rows in time, so that validation must go forward."""
        return None

    def blocks(self, rows: Evaluated, most: float) -> Blocks | None:
        """If it puts rows in space: blocks of about `most` rows or fewer, to be held out whole."""
        return None

    def layout(self, transforms: Memory) -> Memory:
        """What a fit to some of the rows must keep of these, to be able to predict the rest."""
        return {}

    def people(self, arrays: Mapping[str, Array]) -> pd.Series | None:
        """Whose each training row is, if one person's rows make one observation."""
        return None
