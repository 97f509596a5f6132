"""A hypothesis, such as `-Intercept / Age > 13`: arithmetic on a fit's labels.

It is checked and then interpreted, and never run. It holds no draws, so it serves any fit that has
its labels.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice, pairwise, product
from typing import Any, Self

import numpy as np
from scipy import special

from bayeszoo._support.arrays import Array
from bayeszoo.errors import InputError, require_choice, unknown

MAX_LENGTH, MAX_DEPTH = 5000, 100

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "exp": np.exp,
    "expit": special.expit,
    "expm1": np.expm1,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "logit": special.logit,
    "sqrt": np.sqrt,
}
_ARITHMETIC: dict[type[ast.AST], Callable[..., Array]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_ORDERS: dict[type[ast.AST], Callable[[Array, Array], Array]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<sign>(?:and|or|not)(?![\w.\[])|\*\*|[<>]=?|[-+*/^()])
      | (?P<function>[^\W\d][\w.]*(?=\s*\())
      | (?P<label>`[^`]+`|[^\W\d][\w.]*(?:\[[^\]`]*\])?)
      | (?P<other>\S)""",
    re.VERBOSE,
)
_PLAIN_CALL = re.compile(r"`[^`]*`|(\w+\([^()`]*\))")

type Draws = Mapping[str, Array]


@dataclass(frozen=True)
class Hypothesis:
    """A quantity, or a claim that compares quantities."""

    text: str
    _tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: object, labels: Collection[str]) -> Self:
        if not isinstance(text, str):
            raise InputError(f"A hypothesis is text, such as 'a > b', and not {text!r}.")
        if text in labels:
            return cls(text, ast.Name(text))
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"A hypothesis has at most {MAX_LENGTH:,} characters, not {len(text):,}."
            )
        hypothesis = cls(text.strip(), _parsed(text, labels))
        if not hypothesis.labels:
            raise InputError(f"{text!r} names no parameter.")
        for label in hypothesis.labels:
            if label not in labels:
                raise InputError(f"{unknown('label', label, labels)} Put odd ones in backticks.")
        return hypothesis

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(_labels_in(self._tree)))

    @property
    def is_claim(self) -> bool:
        return _is_claim(self._tree)

    @property
    def subject(self) -> str | None:
        """What `values` gives, as text. None for a claim about several quantities."""
        return None if (tree := self._subject) is None else ast.unparse(tree)

    def values(self, draws: Draws) -> Array | None:
        """Draws of the quantity, which are NaN where it is undefined.

        That of a claim is what it compares with numbers, or else its left side minus its right.
        """
        return None if (tree := self._subject) is None else _value(tree, draws)

    def holds(self, draws: Draws) -> Array:
        """In which draws a claim is true. Where it is undefined, it is not."""
        return _value(self._tree, draws) == 1

    def margin(self, draws: Draws) -> Array:
        """By how much a claim is true, or below zero by how much it is false."""
        margin: Array = _margin(self._tree, draws)
        return margin

    def boundaries(self, most: int) -> list[tuple["Hypothesis", ...]]:
        """Up to `most` ways for a claim to be only just false, each as quantities that are zero.

        `a > 0 and b > 1` has two, (a) and (b − 1). `a > 0 or b > 1` has one, (a, b − 1).
        """
        return _boundaries(self._tree, most, is_denied=False)

    def undefined_share(self, draws: Draws) -> float:
        """Of the draws, as with the logarithm of a negative number."""
        return float(np.isnan(_value(self._tree, draws)).mean())

    def trouble(
        self, draws: Draws, prob: float, weights: Array | None = None
    ) -> tuple[str, str] | None:
        """The code and the reason, if the arithmetic does not suit these draws."""
        if share := self.undefined_share(draws):
            return "undefined", (
                f"{self.text!r} has no value in {100 * share:.3g}% of the draws, which lie outside "
                "the domain of a function or a power."
            )
        for divisor in _divisors(self._tree, draws):
            values = np.broadcast_to(_value(divisor, draws), len(draws[self.labels[0]]))
            sides = np.average([values <= 0, values >= 0], axis=1, weights=weights)
            if sides.min() > (1 - prob) / 2:
                return "unbounded", (
                    f"The interval of the denominator {ast.unparse(divisor)!r} includes zero, "
                    "so the ratio could be of any size."
                )
        return None

    @property
    def _subject(self) -> ast.expr | None:
        if not self.is_claim:
            return self._tree
        subjects = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Compare):
                for pair in pairwise([node.left, *node.comparators]):
                    if sides := [side for side in pair if any(_labels_in(side))]:
                        tree = reduce(lambda a, b: ast.BinOp(a, ast.Sub(), b), sides)
                        subjects[ast.dump(tree)] = tree
        return subjects.popitem()[1] if len(subjects) == 1 else None


def _parsed(text: str, labels: Collection[str]) -> ast.expr:
    """Python's parser sees only numbers, signs and stand-ins for names."""
    for call in _PLAIN_CALL.findall(text):
        if call in labels:
            raise InputError(f"{call} is a label of this fit. Put it in backticks: `{call}`.")
    names, words = list[str](), []
    for token in _TOKEN.finditer(text):
        word = token[0]
        if token.lastgroup == "other":
            raise _stray(word, text)
        if token.lastgroup == "function" and word not in FUNCTIONS:
            raise InputError(f"{unknown('function', word, FUNCTIONS)} Put odd labels in backticks.")
        if token.lastgroup in ("label", "function"):
            names.append(word.strip("`"))
            word = f"_{len(names) - 1}"
        elif token.lastgroup == "number":
            word = repr(min(float(word), np.finfo(float).max.item()))
        words.append("**" if word == "^" else word)
    try:
        tree = ast.parse(" ".join(words), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise _unreadable(text) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names[int(node.id[1:])]
    _check(tree, text, MAX_DEPTH)
    return tree


def _stray(character: str, text: str) -> InputError:
    if character in "=!":
        return InputError(
            f"{text!r} asks about one exact value, whose probability is zero. To test for no "
            "effect, use bz.bayes_factor(fit, null='term'), or ask about a range: '-0.1 < a < 0.1'."
        )
    return InputError(
        f"Cannot read {character!r} in {text!r}. Put odd labels in backticks, and join "
        "comparisons by 'and' and 'or'."
    )


def _unreadable(text: str) -> InputError:
    return InputError(
        f"Cannot read {text!r}. A hypothesis is arithmetic on labels, with odd ones in backticks, "
        "or comparisons of such, joined by 'and' and 'or'."
    )


def _check(node: ast.expr, text: str, depth: int) -> None:
    if not depth:
        raise InputError(f"A hypothesis has at most {MAX_DEPTH} operations within each other.")
    joins_claims = False
    match node:
        case ast.Name() | ast.Constant(float()):
            return
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            joins_claims = True
        case ast.BinOp() | ast.UnaryOp() if type(node.op) in _ARITHMETIC:
            pass
        case ast.Compare() if all(type(op) in _ORDERS for op in node.ops):
            pass
        case ast.Call(ast.Name(name), [_], []):
            require_choice("function", name, FUNCTIONS)
        case _:
            raise _unreadable(text)
    for operand in _operands(node):
        if _is_claim(operand) != joins_claims:
            raise _unreadable(text)
        _check(operand, text, depth - 1)


def _is_claim(node: ast.expr) -> bool:
    is_denial = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_denial or isinstance(node, ast.Compare | ast.BoolOp)


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _labels_in(node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    for operand in _operands(node):
        yield from _labels_in(operand)


def _boundaries(node: ast.expr, most: int, *, is_denied: bool) -> list[tuple[Hypothesis, ...]]:
    match node:
        case ast.UnaryOp(_, claim):
            return _boundaries(claim, most, is_denied=not is_denied)
        case ast.BoolOp(op, claims):
            parts = [_boundaries(claim, most, is_denied=is_denied) for claim in claims]
            needs_all = isinstance(op, ast.And) != is_denied
        case _:
            parts = [[(gap,) for gap in _gaps(*pair)] for pair in pairwise(_operands(node))]
            needs_all = not is_denied
    ways = chain(*parts) if needs_all else (sum(each, ()) for each in product(*parts))
    return list(islice(ways, most))


def _gaps(left: ast.expr, right: ast.expr) -> list[Hypothesis]:
    """The quantity that is zero where two sides are equal, or for abs(x) one for each sign of x."""
    pairs = [(left, right)]
    for side, other in (left, right), (right, left):
        match side:
            case ast.Call(ast.Name("abs"), [inner]):
                pairs = [(inner, other), (inner, ast.UnaryOp(ast.USub(), other))]
    return [
        Hypothesis(f"{ast.unparse(a)} = {ast.unparse(b)}", ast.BinOp(a, ast.Sub(), b))
        for a, b in pairs
    ]


@np.errstate(all="ignore")
def _margin(node: ast.expr, draws: Draws) -> Any:
    match node:
        case ast.UnaryOp(_, claim):
            return -_margin(claim, draws)
        case ast.BoolOp(op, claims):
            margins = (_margin(claim, draws) for claim in claims)
            return reduce(np.minimum if isinstance(op, ast.And) else np.maximum, margins)
    assert isinstance(node, ast.Compare)
    sides = pairwise(_value(side, draws) for side in _operands(node))
    steps = zip(node.ops, sides, strict=True)
    return reduce(
        np.minimum, (a - b if isinstance(op, ast.Gt | ast.GtE) else b - a for op, (a, b) in steps)
    )


def _divisors(tree: ast.expr, draws: Draws) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(_, ast.Div(), divisor):
                yield from _factors(divisor)
            case ast.BinOp(base, ast.Pow(), power) if np.any(_value(power, draws) < 0):
                yield from _factors(base)


def _factors(node: ast.expr) -> Iterator[ast.expr]:
    """Those that make it zero, which a square or an absolute value would hide."""
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            yield from (*_factors(left), *_factors(right))
        case ast.BinOp(inner, ast.Pow()) | ast.Call(ast.Name("abs" | "sqrt"), [inner]):
            yield from _factors(inner)
        case _:
            yield node


@np.errstate(all="ignore")
def _value(node: ast.expr, draws: Draws) -> Any:
    """A claim is 1 where it is true, 0 where it is false, and NaN where a part is undefined."""
    operands = [_value(operand, draws) for operand in _operands(node)]
    match node:
        case ast.Name(label):
            return np.asarray(draws[label], float)
        case ast.Constant(number):
            return np.asarray(number, float)
        case ast.Call(ast.Name(function)):
            return FUNCTIONS[function](*operands)
        case ast.UnaryOp(ast.Not()):
            return 1 - operands[0]
        case ast.BoolOp(op):
            return reduce(np.minimum if isinstance(op, ast.And) else np.maximum, operands)
        case ast.Compare(_, orders):
            steps = (
                np.where(np.isnan(a) | np.isnan(b), np.nan, _ORDERS[type(order)](a, b))
                for order, (a, b) in zip(orders, pairwise(operands), strict=True)
            )
            return reduce(np.minimum, steps)
    assert isinstance(node, ast.BinOp | ast.UnaryOp)
    return _ARITHMETIC[type(node.op)](*operands)
