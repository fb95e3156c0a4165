"""Exceptions and warnings."""

import difflib
import inspect
import numbers
import warnings
from collections.abc import Iterable
from pathlib import Path


class SegregError(ValueError):
    """The root of every error that segreg raises."""


class DataError(SegregError):
    """The data cannot be used as it is."""


class FormulaError(SegregError):
    """The formula cannot be parsed or evaluated."""


class OptionError(SegregError):
    """An argument has a wrong value, or does not go with another one."""


class InfeasibleError(SegregError):
    """No fit meets all that was asked."""


class SolverError(SegregError):
    """A solver is missing, failed, or ended without a fit."""


class SegregWarning(UserWarning):
    """The root of every warning that segreg gives."""


class RowOrderWarning(SegregWarning):
    """Regimes follow the order of the rows, which nothing shows to be time."""


def warn(warning: SegregWarning) -> None:
    """Give a warning at the line that called into segreg."""
    package, level, frame = Path(__file__).parent, 1, inspect.currentframe()
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


def suggest(name: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the closest known name, or else lists some."""
    names = {str(each).lower(): each for each in known}
    closest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if closest:
        return f"Did you mean {names[closest[0]]!r}?"
    listed = ", ".join(map(repr, list(names.values())[:12]))
    return f"Choose from {listed}{', ...' if len(names) > 12 else '.'}"


def one_of(argument: str, value: object, known: Iterable[str]) -> str:
    """Return ``value`` if it is one of the ``known`` names."""
    known = list(known)
    if not isinstance(value, str) or value not in known:
        raise OptionError(f"{argument}={value!r} is not supported. {suggest(value, known)}")
    return value


def whole(argument: str, value: object, least: int) -> int:
    """Return ``value`` if it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{argument}={value!r} must be a whole number of at least {least}.")
    return int(value)


def between(argument: str, value: object, low: float, high: float, *, open: bool = False) -> float:
    """Return ``value`` if it is a number from ``low`` to ``high``; ``open`` excludes both."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (not open and number in (low, high)):
            return number
    span = f"({low:g}, {high:g})" if open else f"[{low:g}, {high:g}]"
    raise OptionError(f"{argument}={value!r} must be a number in {span}.")
