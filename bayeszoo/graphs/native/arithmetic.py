"""Elementary functions of a vector of floats, in LLVM's assembly language.

Truth is 1.0 and falsehood 0.0. The C library takes one number at a time, so exp, log and Φ, which
densities spend their time in, are written out.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

LANES = 8

_ROUNDER = 1.5 * 2.0**52  # added to a small number, it leaves the nearest integer in the last bits
# The first part has so few bits that its product with any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_MANTISSA, _BIAS = 52, 1023
_TAIL_CENTRE, _TAIL_DEGREE = 5.0, 23
NEGLIGIBLE = -100.0  # a lesser exponent adds nothing to a sum, and is slow if it underflows
# PyTensor's names for functions of the C library, with theirs and their numbers of arguments.
C_FUNCTIONS = {name: (name, 1) for name in ("expm1", "sin", "cos", "tanh", "erf", "erfc")}
C_FUNCTIONS |= {"pow": ("pow", 2), "gammaln": ("lgamma", 1)}
_INTRINSICS = {"sqrt": 1, "fabs": 1, "fmuladd": 3}


def declarations(lanes: int) -> list[str]:
    floats = f"<{lanes} x double>"
    return [
        *(f"declare double @{c}({', '.join(['double'] * n)})" for c, n in C_FUNCTIONS.values()),
        *(
            f"declare {floats} @llvm.{name}.v{lanes}f64({', '.join([floats] * n)})"
            for name, n in _INTRINSICS.items()
        ),
    ]


def _bits(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


def literal(number: float) -> str:
    return f"splat (double 0x{_bits(number) % 2**64:016X})"


@dataclass(frozen=True, eq=False)
class Vector:
    """A register. `emit` writes an expression into the code, and returns the name of its value."""

    name: str
    emit: Callable[[str], str]
    lanes: int = LANES

    @property
    def floats(self) -> str:
        return f"<{self.lanes} x double>"

    def constant(self, number: float) -> "Vector":
        return Vector(literal(number), self.emit, self.lanes)

    def new(self, expression: str) -> "Vector":
        return Vector(self.emit(expression), self.emit, self.lanes)

    def _binary(self, operation: str, other: "Operand") -> "Vector":
        return self.new(f"{operation} {self.floats} {self.name}, {name_of(other)}")

    def __add__(self, other: "Operand") -> "Vector":
        return self._binary("fadd", other)

    def __sub__(self, other: "Operand") -> "Vector":
        return self._binary("fsub", other)

    def __mul__(self, other: "Operand") -> "Vector":
        return self._binary("fmul", other)

    def __truediv__(self, other: "Operand") -> "Vector":
        return self._binary("fdiv", other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self.constant(other) / self

    def __neg__(self) -> "Vector":
        return self.new(f"fneg {self.floats} {self.name}")

    def choose(self, test: str, other: "Operand", yes: "Operand", no: "Operand") -> "Vector":
        """By one of LLVM's comparisons, which fail on NaN if they start with o, or pass with u."""
        flags = self._binary(f"fcmp {test}", other).name
        branches = f"{self.floats} {name_of(yes)}, {self.floats} {name_of(no)}"
        return self.new(f"select <{self.lanes} x i1> {flags}, {branches}")

    def bitwise(self, *steps: tuple[str, "int | Vector"]) -> "Vector":
        bits = self._as_integers()
        for operation, x in steps:
            other = x._as_integers() if isinstance(x, Vector) else f"splat (i64 {x})"
            bits = self.emit(f"{operation} <{self.lanes} x i64> {bits}, {other}")
        return self.new(f"bitcast <{self.lanes} x i64> {bits} to {self.floats}")

    def _as_integers(self) -> str:
        return self.emit(f"bitcast {self.floats} {self.name} to <{self.lanes} x i64>")


type Operand = Vector | float


def name_of(operand: Operand) -> str:
    return operand.name if isinstance(operand, Vector) else literal(operand)


def _intrinsic(name: str, x: Vector, *more: Operand) -> Vector:
    arguments = ", ".join(f"{x.floats} {name_of(operand)}" for operand in (x, *more))
    return x.new(f"call {x.floats} @llvm.{name}.v{x.lanes}f64({arguments})")


multiply_add, _abs = partial(_intrinsic, "fmuladd"), partial(_intrinsic, "fabs")
square_root = partial(_intrinsic, "sqrt")


def _lane_by_lane(function: str, *operands: Vector) -> Vector:
    first, emit, result = operands[0], operands[0].emit, "poison"
    for lane in range(first.lanes):
        numbers = [emit(f"extractelement {x.floats} {x.name}, i32 {lane}") for x in operands]
        value = emit(f"call double @{function}({', '.join(f'double {x}' for x in numbers)})")
        result = emit(f"insertelement {first.floats} {result}, double {value}, i32 {lane}")
    return Vector(result, emit, first.lanes)


def polynomial(x: Vector, coefficients: Sequence[Operand]) -> Vector:
    """By Estrin's scheme, whose steps need not wait for each other as Horner's do."""
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    sums = [multiply_add(x, high, low) for low, high in pairs]
    if len(coefficients) == 2:
        return sums[0]
    return polynomial(x * x, [*sums, *coefficients[2 * len(sums) :]])


def _exp(x: Vector) -> Vector:
    x = x.choose("olt", -750.0, -750.0, x)
    k, near_one = _reduced_exp(x.choose("ogt", 750.0, 750.0, x))
    half = multiply_add(k, 0.5, _ROUNDER) - _ROUNDER
    return near_one * _power_of_two(half) * _power_of_two(k - half)  # 2ᵏ may be out of range


def _reduced_exp(x: Vector) -> tuple[Vector, Vector]:
    """k and exp(r), where x = k log 2 + r. Taylor's series has converged, as |r| ≤ (log 2) / 2."""
    k = multiply_add(x, 1 / math.log(2), _ROUNDER) - _ROUNDER
    r = multiply_add(k, -_LOG_2_LOW, multiply_add(k, -_LOG_2_HIGH, x))
    series = polynomial(r, [1 / math.factorial(n) for n in range(2, 14)])
    return k, multiply_add(r * r, series, r) + 1.0


def _power_of_two(k: Vector) -> Vector:
    return (k + (_ROUNDER + _BIAS)).bitwise(("shl", _MANTISSA))


def _log(x: Vector) -> Vector:
    """k log 2 + 2 artanh((m − 1) / (m + 1)), where x = 2ᵏ m and √½ ≤ m < √2."""
    least, root = 2.0**-1022, _bits(math.sqrt(0.5))
    shifted = x.choose("olt", least, x * 2.0**54, x).bitwise(("add", _bits(1.0) - root))
    m = shifted.bitwise(("and", 2**_MANTISSA - 1), ("add", root))
    k = shifted.bitwise(("lshr", _MANTISSA), ("or", _bits(2.0**52)))
    k -= x.choose("olt", least, 2.0**52 + _BIAS + 54, 2.0**52 + _BIAS)
    s = (m - 1.0) / (m + 1.0)
    result = multiply_add(k, math.log(2), _twice_artanh(s, terms=10))
    edge = x.choose("oeq", 0.0, -math.inf, math.nan)
    return x.choose("ogt", 0.0, x.choose("olt", math.inf, result, x), edge)


def _twice_artanh(s: Vector, terms: int) -> Vector:
    series = polynomial(s * s, [2 / (2 * n + 3) for n in range(terms)])
    return multiply_add(s * s * s, series, s + s)


def _log1p(x: Vector) -> Vector:
    """What rounding 1 + x lost is put back."""
    more = x + 1.0
    lost = (x - (more - 1.0)) / more
    return _log(more) + lost.choose("ord", 0.0, lost, 0.0)


def _softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + e), where e = exp(−|x|) ≤ 1, so that artanh needs no reduction."""
    e = _exp(-_abs(x))
    return x.choose("ogt", 0.0, x, 0.0) + _twice_artanh(e / (e + 2.0), terms=16)


def _sigmoid(x: Vector) -> Vector:
    e = _exp(-_abs(x))  # which it then shares with a softplus
    return x.choose("ogt", 0.0, 1.0, e) / (e + 1.0)


def _log1mexp(x: Vector) -> Vector:
    return x.choose("olt", -0.7, _log1p(-_exp(x)), _log(-_lane_by_lane("expm1", x)))


def exp_of_negative(x: Vector) -> Vector:
    """For x ≤ 0, as a term beside one of about 1. It takes NaN for `NEGLIGIBLE`."""
    k, near_one = _reduced_exp(x.choose("ogt", NEGLIGIBLE, x, NEGLIGIBLE))
    return near_one * _power_of_two(k)


def _scaled_tail(z: Vector) -> Vector:
    """Φ(−|z|) exp(z² / 2), as r times a polynomial in 1 − 2cr, where r = 1 / (|z| + c)."""
    r = 1.0 / (_abs(z) + _TAIL_CENTRE)
    return r * polynomial(multiply_add(r, -2 * _TAIL_CENTRE, 1.0), _tail_coefficients())


@cache
def _tail_coefficients() -> list[float]:
    def exact(q: Any) -> Any:
        shifted = 2 * _TAIL_CENTRE / (1 - q)
        return shifted * special.erfcx((shifted - _TAIL_CENTRE) / math.sqrt(2)) / 2

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(exact, _TAIL_DEGREE)).tolist()


def _scaled_cdf(z: Vector) -> tuple[Vector, Vector]:
    """Φ(z) as a factor that cannot underflow, and the log of the other factor."""
    tail, exponent = _scaled_tail(z), z * z * -0.5
    above = multiply_add(-tail, exp_of_negative(exponent), 1.0)
    return z.choose("olt", 0.0, tail, above), z.choose("olt", 0.0, exponent, 0.0)


def _log_normal_cdf(z: Vector) -> Vector:
    factor, exponent = _scaled_cdf(z)
    return _log(factor) + exponent


def _log_normal_mass(lower: Vector, upper: Vector) -> Vector:
    near, far = _extreme("olt", upper, -lower), _extreme("olt", lower, -upper)
    factor, exponent = _scaled_cdf(near)
    beyond = _scaled_tail(far) * exp_of_negative(far * far * -0.5 - exponent)
    return _log(factor - beyond) + exponent


def _comparison(test: str, a: Vector, b: Vector) -> Vector:
    return a.choose(test, b, 1.0, 0.0)


def _extreme(test: str, a: Vector, b: Vector) -> Vector:
    return a.choose("uno", a, a, a.choose(test, b, a, b))


_TESTS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "neq": "une"}
LOGICAL: dict[str, Callable[..., Vector]] = {
    **{name: partial(_comparison, test) for name, test in _TESTS.items()},
    "and": lambda a, b: b.choose("une", 0.0, a, 0.0),
    "or": lambda a, b: b.choose("une", 0.0, 1.0, a),
    "invert": lambda x: x.choose("une", 0.0, 0.0, 1.0),
    "isnan": lambda x: x.choose("uno", x, 1.0, 0.0),
    "isinf": lambda x: _abs(x).choose("oeq", math.inf, 1.0, 0.0),
}
# By the name of PyTensor's scalar operation, or of our own.
OPERATIONS: dict[str, Callable[..., Vector]] = {
    **LOGICAL,
    **{name: partial(_lane_by_lane, c) for name, (c, _) in C_FUNCTIONS.items()},
    "copy": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "neg": operator.neg,
    "abs": _abs,
    "sign": lambda x: x.choose("ogt", 0.0, 1.0, x.choose("olt", 0.0, -1.0, x)),
    "sqr": lambda x: x * x,
    "sqrt": square_root,
    "reciprocal": lambda x: 1.0 / x,
    "maximum": partial(_extreme, "ogt"),
    "minimum": partial(_extreme, "olt"),
    "clip": lambda x, low, high: x.choose("olt", low, low, x.choose("ogt", high, high, x)),
    "switch": lambda condition, yes, no: condition.choose("une", 0.0, yes, no),
    "exp": _exp,
    "log": _log,
    "log1p": _log1p,
    "log1mexp": _log1mexp,
    "softplus": _softplus,
    "sigmoid": _sigmoid,
    "lognormalcdf": _log_normal_cdf,
    "lognormalmass": _log_normal_mass,
}
