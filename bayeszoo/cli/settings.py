"""`--set KEY=VALUE`, read without evaluating anything."""

import ast
import math
import operator
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import bayeszoo as bz
from bayeszoo.errors import InputError

_OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Mult: operator.mul, ast.Pow: operator.pow}
_LINKS: dict[str, Any] = {"log": math.log, "logit": lambda p: math.log(p / (1 - p))}
_WORDS = {"true": True, "false": False}
# Such as [relapse,non-relapse death], which is not Python.
_LIST_OF_PHRASES = re.compile(r"""\[[^][(){},'"]+(,[^][(){},'"]+)+]""")


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """`baseline.region=North` is short for `baseline={'region': 'North'}`."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        name, dot, entry = key.partition(".")
        if not equals or not name:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        into = settings.setdefault(name, {}) if dot else settings
        if not isinstance(into, dict) or (entry or name) in into:
            raise InputError(f"--set gives {key!r} twice.")
        into[entry or name] = parse_value(text)
    return settings


def parse_labelled(flag: str, assignments: Iterable[str]) -> dict[str, Any]:
    """Values by label. A label may have `=` in its brackets, as `sd(s(x, k=4))` does."""
    values: dict[str, Any] = {}
    for text in assignments:
        depths = accumulate((mark in "([") - (mark in ")]") for mark in text)
        at = next((k for k, depth in enumerate(depths) if text[k] == "=" and not depth), 0)
        if not (label := text[:at].strip().strip("`")):
            raise InputError(f"{flag} takes LABEL=VALUE, not {text!r}.")
        if label in values:
            raise InputError(f"{flag} gives {label!r} twice.")
        values[label] = parse_value(text[at + 1 :].strip())
    return values


def parse_value(text: str) -> Any:
    """A Python literal, a prior or a kernel. Anything else is text, such as the name of a level."""
    try:
        return _build(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if _LIST_OF_PHRASES.fullmatch(text):
            return [_phrase(item.strip()) for item in text[1:-1].split(",")]
        return _WORDS.get(text, text)


def _phrase(text: str) -> Any:
    return value if isinstance(value := parse_value(text), int | float) else text


def _build(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("between") | ast.Attribute(attr="between"), args, keywords):
            if len(args) not in (3, 4):
                raise InputError("Write a range as in between(LogNormal, 2, 8, prob=0.9).")
            named = {str(option.arg): _word(option.value) for option in keywords}
            return bz.Prior.between(*map(_word, args), **named)
        case ast.Call(ast.Name(name), [argument], []) if name in _LINKS:
            return _on_link(name, argument)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), args, keywords):
            positional = [_build(argument) for argument in args]
            named = {str(option.arg): _build(option.value) for option in keywords}
            if name == "Prior":
                return bz.Prior(*positional, **named)
            if name in bz.kernels.__all__:
                return getattr(bz.kernels, name)(*positional, **named)
            if positional:
                raise InputError(f"Name the arguments of {name}, as in Normal(mu=0, sigma=1).")
            return bz.Prior(name, **named)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            operands = _build(left), _build(right)
            if any(hasattr(operand, "leaves") for operand in operands):
                return _OPERATORS[type(op)](*operands)
        case ast.Dict(keys, values):
            return {_word(k): _word(v) for k, v in zip(keys, values, strict=True) if k}
        case ast.List(items) | ast.Tuple(items):
            return [_word(item) for item in items]
    return ast.literal_eval(node)


def _on_link(name: str, argument: ast.expr) -> float:
    """Ratios and shares are stated as in `log(1/2)` and `logit(0.1)`."""
    try:
        match argument:
            case ast.BinOp(top, ast.Div(), bottom):
                return _LINKS[name](ast.literal_eval(top) / ast.literal_eval(bottom))
        return _LINKS[name](ast.literal_eval(argument))
    except (ValueError, TypeError, ArithmeticError):
        wanted = "above 0" if name == "log" else "between 0 and 1"
        raise InputError(f"{name} takes a number {wanted}, not {ast.unparse(argument)}.") from None


def _word(node: ast.expr) -> Any:
    """Inside brackets, quotes around a plain word may be left out. `None` is such a word."""
    if isinstance(node, ast.Constant) and node.value is None:
        return "None"
    return node.id if isinstance(node, ast.Name) else _build(node)
