"""Exact, checked parameters."""

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from dpfast.errors import ParameterError

Number: TypeAlias = int | float | Fraction | np.integer[Any] | np.floating[Any]

MAX_DIGITS = 1000  # Python cannot print an integer of over 4,300
_TOO_LONG = 10**MAX_DIGITS
_LARGEST_WEIGHT = 10**15


def exact(value: object, name: str) -> Fraction:
    """Return a finite number as a fraction. A float means the decimal that it prints as."""
    if isinstance(value, Fraction):
        return value
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        if abs(int(value)) >= _TOO_LONG:
            raise ParameterError(f"{name} may have at most {MAX_DIGITS:,} digits.")
        return Fraction(int(value))
    if isinstance(value, float | np.floating):
        if not np.isfinite(value):
            raise ParameterError(f"{name} must be a finite number, not {value}.")
        return Fraction(str(value))
    raise ParameterError(f"{name} must be an int, a float or a Fraction, not {value!r}.")


def positive(value: object, name: str) -> Fraction:
    number = exact(value, name)
    if number <= 0:
        raise ParameterError(f"{name} must be greater than 0, not {value}.")
    return number


def checked_weight(value: object, name: str) -> Fraction:
    """Return a weight. Weights are multiplied and squared as floats, which must not overflow."""
    number = positive(value, name)
    if not Fraction(1, _LARGEST_WEIGHT) <= number <= _LARGEST_WEIGHT:
        raise ParameterError(f"{name} must be from 1e-15 to 1e15. Only the weights' ratios count.")
    return number


def non_negative(value: object, name: str) -> Fraction:
    number = exact(value, name)
    if number < 0:
        raise ParameterError(f"{name} must be at least 0, not {value}.")
    return number


def probability(value: object, name: str, *, zero: bool = True, one: bool = True) -> Fraction:
    """Return a number from 0 to 1; `zero` and `one` say whether the ends are allowed."""
    number = exact(value, name)
    if not 0 <= number <= 1 or (number == 0 and not zero) or (number == 1 and not one):
        least = "at least 0" if zero else "greater than 0"
        most = "at most 1" if one else "less than 1"
        raise ParameterError(f"{name} must be {least} and {most}, not {value}.")
    return number


def whole(value: object, name: str, *, least: int = 1, most: int | None = None) -> int:
    number = exact(value, name)
    if number.denominator != 1 or number < least or (most is not None and number > most):
        span = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise ParameterError(f"{name} must be a whole number {span}, not {value}.")
    return int(number)


def checked_text(text: str, name: str) -> str:
    """Refuse the stand-ins that Python gives for bytes that are not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        near = text[max(0, error.start - 30) : error.start + 10]
        raise ParameterError(
            f"{name} has a byte that is not UTF-8, in {near!a}. Write it in UTF-8."
        ) from None
    return text


def float_above(number: Fraction) -> float:
    """Return the least float, infinity included, that is not below the number."""
    try:
        nearest = float(number)
    except OverflowError:
        return math.inf if number > 0 else math.nextafter(-math.inf, 0)
    return nearest if nearest >= number else math.nextafter(nearest, math.inf)


def float_below(number: Fraction) -> float:
    """Return the greatest float that is not above the number."""
    return 0.0 - float_above(-number)
