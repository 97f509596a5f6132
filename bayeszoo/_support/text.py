"""Numbers and counts as people read them."""

import math
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def series(parts: Sequence[str], mark: str = ",") -> str:
    """As in `a, b and c`, or with a semicolon as the mark `a; b; and c`."""
    if len(parts) < 2:
        return "".join(parts)
    conjunction = " and " if mark == "," else f"{mark} and "
    return f"{mark} ".join(parts[:-1]) + conjunction + parts[-1]


def numbered(names: list[str]) -> list[str]:
    """The names, with a number after any that has come before."""
    result = []
    for position, name in enumerate(names):
        earlier = names[:position].count(name)
        result.append(f"{name} {earlier + 1}" if earlier else name)
    return result


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def rounded(value: float, width: float) -> str:
    """Write a value to the digits that an interval of this width supports."""
    if math.isnan(value):
        return "–"
    if not (math.isfinite(value) and 0 < width < math.inf):
        return f"{value:.4g}"
    last_digit = math.floor(math.log10(width / 3)) - 1
    if -7 <= last_digit <= 7 and abs(value) < 1e15:
        return f"{round(value, -last_digit) + 0.0:,.{max(-last_digit, 0)}f}"
    leading = math.floor(math.log10(abs(value))) if value else last_digit
    return f"{value:.{min(max(leading - last_digit, 0), 15)}e}"


def interval(lower: float, upper: float, centre: float = math.nan) -> str:
    return " to ".join(rounded_end(end, lower, upper, centre) for end in (lower, upper))


def rounded_end(end: float, lower: float, upper: float, centre: float = math.nan) -> str:
    """An end just short of zero keeps a digit, so that it still shows which side it is on."""
    width = width_at(end, lower, upper, centre)
    return rounded(end, 30 * abs(end) if 1e-4 * width < abs(end) < width / 30 else width)


def width_at(value: float, lower: float, upper: float, centre: float) -> float:
    """The width by which to round one of an interval's figures.

    Under a long tail, the whole width would leave the centre and the nearer end no digit.
    """
    width, nearer = upper - lower, min(centre - lower, upper - centre)
    if math.isnan(width):  # an end is missing
        return abs(value)
    if not 0 < 8 * nearer < width:
        return width
    return min(width, 3 * max(abs(value), nearer * (lower * upper <= 0)))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
