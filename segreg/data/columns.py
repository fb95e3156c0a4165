"""Turning a column of any dtype into what a formula can compute with."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_complex_dtype, is_numeric_dtype

from segreg.data.calendar import elapsed, unit_of
from segreg.data.dates import like, read_dates
from segreg.data.table import row_label
from segreg.errors import DataError

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_NUMBER_TEXT = r"\s*[(+\-\u2212]?\s*[$€£¥]?\s*[+-]?[.,]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?\s*[%€)]?\s*"
_NUMBER_TEXT += r"|\s*[+-]?\d+[.,]\d+\s*[^\d\s]{1,5}\s*"  # decimals with a unit


@dataclass(frozen=True, eq=False)
class Column:
    """How one column is read, so that new rows are read the same way.

    Attributes
    ----------
    kind
        "time" is dates as the time elapsed since ``origin``; "dates" keeps them as they are.
    """

    name: str
    kind: Literal["number", "category", "time", "dates"]
    origin: pd.Index | None = None

    @classmethod
    def of(cls, name: str, values: pd.Series, uses: set[str], answered: np.ndarray) -> "Column":
        """Decide how to read a column, given how the formula ``uses`` it.

        Dates count from the first of the ``answered`` rows, which have a response.
        """
        if uses == {"category"}:
            return cls(name, "category")
        if _holds_numbers(values):
            return cls(name, "number")
        dates = read_dates(pd.Index(values), f"Column {name!r}")
        if dates is not None:
            if uses >= {"dates", "value"}:
                raise DataError(
                    f"The formula uses {name!r} both as a number and through .dt. "
                    "Write `trend` for the elapsed time."
                )
            counted = dates[answered].dropna()
            first = (counted if len(counted) else dates.dropna()).sort_values()[:1]
            if isinstance(first, pd.TimedeltaIndex):  # durations have a zero of their own
                first = first - first
            return cls(name, "dates" if "dates" in uses else "time", first)
        if not isinstance(values.dtype, pd.CategoricalDtype):
            distinct = pd.Series(values.dropna().astype(str).unique())
            if 2 * distinct.str.fullmatch(_NUMBER_TEXT).sum() >= len(distinct):
                return cls(name, "number")  # and reading it says what is wrong
        return cls(name, "category")

    @property
    def note(self) -> str | None:
        """What a reader must know to interpret this column's coefficient."""
        if self.kind != "time" or self.origin is None:
            return None
        if isinstance(self.origin, pd.TimedeltaIndex):
            return f"{self.name} is in days."
        return f"{self.name} is in {unit_of(self.origin)} since {self.origin.astype(str)[0]}."

    def read(self, values: pd.Series, index: pd.Index) -> pd.Series:
        """Return the values as numbers, categories or dates; ``index`` labels them in errors."""
        if self.kind == "number":
            return pd.Series(read_numbers(values, self.name, index), copy=False)
        if self.origin is None:
            return _categories(values)
        name = f"Column {self.name!r}"
        dates = read_dates(pd.Index(values), name)
        dates = like(pd.Index(values) if dates is None else dates, self.origin, name)
        return pd.Series(elapsed(dates, self.origin) if self.kind == "time" else dates)


def _holds_numbers(values: pd.Series) -> bool:
    if values.dtype == object:
        return infer_dtype(values.dropna()) in _NUMBER_KINDS
    return values.dtype.kind == "b" or is_numeric_dtype(values.dtype) or bool(values.isna().all())


def read_numbers(values: pd.Series, name: str, index: pd.Index) -> np.ndarray:
    """Return finite floats and NaN. Integers become floats so that their powers cannot wrap."""
    if is_complex_dtype(values.dtype):
        raise DataError(f"Column {name!r} holds complex numbers. Take their real part or modulus.")
    if not _holds_numbers(values):
        cells = values.astype(object)
        suspects = cells.notna() & pd.to_numeric(cells, errors="coerce").isna()
        row = int((suspects if suspects.any() else cells.map(type).eq(str)).argmax())
        raise DataError(
            f"Column {name!r} should hold numbers, but has {cells.iloc[row]!r} at row "
            f"{row_label(index, row)}. Convert it with pd.to_numeric, or read the file with "
            f"decimal= or na_values=. If these are categories, write C({name})."
        )
    if values.dtype == bool:
        return values.to_numpy()
    if values.dtype == object:
        values = values.where(values.notna(), np.nan)
    numbers = values.to_numpy(float, na_value=np.nan)
    check_finite(numbers, f"Column {name!r}", index)
    if values.dtype.kind in "iu" and values.notna().any():
        low, high = int(values.min()), int(values.max())
        if high > 2**53 and 0 < high - low < 1e-12 * high:
            raise DataError(
                f"Column {name!r} runs from {low} to {high}, which floating-point numbers "
                f"cannot tell apart well enough. Subtract {low} from it."
            )
    return numbers


def check_finite(numbers: np.ndarray, name: str, index: pd.Index) -> None:
    """Refuse infinite values, and say where the first one is."""
    infinite = np.isinf(numbers)
    if infinite.any():
        row = int(infinite.argmax())
        raise DataError(
            f"{name} is {numbers[row]} at row {row_label(index, row)}. "
            "Correct it, or set the value to NaN to drop the row."
        )


def _categories(values: pd.Series) -> pd.Series:
    """Return a Categorical of plain values, so that their dtype does not show in term names."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories()
    codes, distinct = pd.factorize(values)
    levels = distinct.tolist()
    if all(isinstance(level, float) and level.is_integer() for level in levels):
        levels = [int(level) for level in levels]  # a missing value made them floats
    return pd.Series(pd.Categorical(levels).take(codes, allow_fill=True))
