"""The order of the rows: what regimes follow each other along."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_integer_dtype, is_numeric_dtype

from segreg.data.calendar import unit_of
from segreg.data.dates import MONTHS, is_time, like, read_codes, read_dates
from segreg.data.table import lookup, names, row_label
from segreg.errors import DataError, OptionError
from segreg.kernels.arrays import Ints

_CALENDAR = ("year", "quarter", "month", "week", "day", "hour")


@dataclass(frozen=True, eq=False)
class Axis:
    """One value per row that puts the rows in order.

    Attributes
    ----------
    source
        The columns or levels that the values come from; empty for the whole index.
    labels
        The values as the user holds them.
    values
        The same as dates or numbers, missing where the label is.
    given
        Whether the labels say nothing, so that ``values`` are only row numbers.
    """

    source: tuple[Hashable, ...]
    labels: pd.Index
    values: pd.Index
    given: bool = False

    @property
    def name(self) -> str:
        """What the summary calls this order."""
        if self.given:
            return "rows as given"
        parts = [str(each) for each in self.source or self.labels.names if each is not None]
        return ", ".join(parts) or "index"

    @property
    def is_ranked(self) -> bool:
        """Whether the values are only the codes of ordered categories."""
        return _is_ranked(self.labels) and not is_time(self.values)

    @property
    def keys(self) -> np.ndarray:
        """Numbers that sort as the values do."""
        values: Any = self.values
        return np.asarray(values.asi8 if is_time(values) else values)

    def take(self, rows: Ints) -> "Axis":
        """Return the axis of these rows."""
        return replace(self, labels=self.labels.take(rows), values=self.values.take(rows))

    def ranks(self) -> Ints:
        """Return the number of each row's value among the distinct values."""
        keys = self.keys
        if (keys[1:] >= keys[:-1]).all():
            return np.concatenate(([0], np.cumsum(keys[1:] != keys[:-1])))
        return np.unique(keys, return_inverse=True)[1]

    def read(self, frame: pd.DataFrame) -> pd.Index:
        """Return the values of another frame's rows on this axis."""
        if self.given:
            return self.place(frame.index, "The index")
        index, wanted = frame.index, self.source or tuple(self.labels.names)
        if isinstance(self.labels, pd.MultiIndex) and not self.source:
            wanted = tuple(wanted[i] for i in time_levels(self.labels) or ())
        if not self.source and index.names == self.labels.names != [None]:
            return self.place(index, "The index")
        named = None not in wanted and set(map(str, wanted)) <= set(names(frame))
        if named or (self.source and not (is_time(index) and is_time(self.values))):
            return self.place(_labels(frame, wanted), repr(self.name))
        # A new frame counts from 0, whatever its rows stand for.
        if is_integer_dtype(index.dtype) and (
            is_time(self.values) or index.min() == 0 or index.min() < self.values.min()
        ):
            raise DataError(
                f"The new rows are only numbered, but the fit is ordered by {self.name!r}. "
                "Index them the same way or, if the formula has no lag or trend, pass regime=."
            )
        return self.place(index, "The index")

    def place(self, labels: pd.Index, name: str) -> pd.Index:
        """Return labels, such as break dates, as values that compare with this axis's."""
        if self.given:
            return self._row_numbers(labels, name)
        if self.is_ranked:
            labels = pd.CategoricalIndex(labels.where(labels.isin(self.labels.categories)))
            labels = labels.set_categories(self.labels.categories, ordered=True)
        if isinstance(labels, pd.MultiIndex) and labels.nlevels == self.labels.nlevels:
            if len(set(self.labels.names)) == 1 and time_levels(self.labels) == [0, 1]:
                labels = labels.set_names(["year", unit_of(self.values).removesuffix("s")])
            elif set(labels.names) != set(self.labels.names):
                labels = labels.set_names(self.labels.names)
            values = _index_axis(labels).values if not self.source else _sortable(labels, name)
        else:
            values = self._spelt_alike(labels, name)
        if values is None:
            raise DataError(f"{name} holds {row_label(labels, 0)}, which is not a date or number.")
        return like(values, self.values, name)

    def _spelt_alike(self, labels: pd.Index, name: str) -> pd.Index | None:
        """Read labels as the data's own would be read, where their spelling leaves a doubt."""
        try:
            values = _sortable(labels, name, codes=is_time(self.values))
        except DataError:
            if not infer_dtype(labels) == infer_dtype(self.labels) == "string":
                raise
            both = _sortable(self.labels.append(labels), name)  # these may tell day from month
            return None if both is None else both[len(self.labels) :]
        if values is None or is_time(labels):
            return values
        if all(str(each.dtype).startswith("period[Q") for each in (values, self.values)):
            return pd.PeriodIndex(values.astype(str), freq=self.values.freq)  # a fiscal quarter
        if self.labels.dtype.name.lower() == "float32" and values.dtype == float:
            return values.astype(np.float32).astype(float)
        return values

    def _row_numbers(self, labels: pd.Index, name: str) -> pd.Index:
        """Return where labels stand among the rows; higher row numbers continue them."""
        if not self.labels.is_unique:
            raise DataError(f"{name} cannot be placed, as the data's index repeats its labels.")
        found = self.labels.get_indexer(labels)
        numbers = np.where(found >= 0, self.keys[found], np.nan)
        if is_row_numbers(self.labels) and is_integer_dtype(labels.dtype):
            beyond = labels.to_numpy() - self.labels.max()
            numbers = np.where(beyond > 0, self.keys.max() + beyond, numbers)
            if self.labels.is_monotonic_increasing:  # a row that the fit dropped
                later = self.labels.searchsorted(labels).clip(max=len(self.labels) - 1)
                numbers = np.where(np.isnan(numbers), self.keys[later] - 0.5, numbers)
        if np.isnan(numbers).any():
            label = row_label(labels, int(np.isnan(numbers).argmax()))
            raise DataError(f"{name} holds {label}, which is not one of the data's row labels.")
        return pd.Index(numbers)


def read_axis(frame: pd.DataFrame, along: object, *, strict: bool = True) -> Axis:
    """Return the axis that ``along`` names, or that of the index.

    Unless ``strict``, index levels whose order is unclear leave the rows as given.
    """
    if along is None:
        return _index_axis(frame.index, strict=strict)
    if not isinstance(along, Hashable | list) or along in ((), []):
        raise OptionError("along= takes the name of a column or index level, not its values.")
    source = tuple(along) if isinstance(along, list | tuple) else (along,)
    labels = _labels(frame, source)
    values = _sortable(labels, repr(along))
    if values is None:
        raise DataError(
            f"along={along!r} holds {row_label(labels, 0)}, which has no order. Use dates, "
            f"numbers, an ordered Categorical, or columns named {', '.join(_CALENDAR)}."
        )
    return Axis(source, labels, values)


def read_panel_axis(
    frame: pd.DataFrame, entity: tuple[Hashable, ...], *, strict: bool = True
) -> Axis:
    """Return the axis of the index, apart from the levels that name the ``entity``."""
    index = frame.index
    others = [i for i, name in enumerate(index.names) if name is None or name not in entity]
    if not others:
        return Axis((), index, pd.RangeIndex(len(index)), given=True)
    if len(others) == 1 < index.nlevels and index.names[others[0]] is not None:
        labels = index.get_level_values(others[0])
        if (values := _sortable(labels, "The index")) is not None:
            return Axis((labels.name,), labels, values)
    return _index_axis(index, strict=strict)


def _labels(frame: pd.DataFrame, source: tuple[Hashable, ...]) -> pd.Index:
    columns = [pd.Index(lookup(frame, name, "along"), name=name) for name in source]
    return columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)


def is_row_numbers(index: pd.Index) -> bool:
    """Return whether an index only numbers its rows."""
    return index.name is None and is_integer_dtype(index.dtype)


def _is_ranked(labels: pd.Index) -> bool:
    return isinstance(labels.dtype, pd.CategoricalDtype) and bool(labels.dtype.ordered)


def _index_axis(index: pd.Index, *, strict: bool = True) -> Axis:
    given = Axis((), index, pd.RangeIndex(len(index)), given=True)
    if not isinstance(index, pd.MultiIndex):
        values = None if is_row_numbers(index) else _sortable(index, "The index")
        return given if values is None else Axis((), index, values)
    levels = time_levels(index)
    if levels is None:
        if strict:
            raise DataError(
                f"It is not clear which of the index levels {list(index.names)} is time. "
                "Name it with along=."
            )
        return given
    labels = index.droplevel([i for i in range(index.nlevels) if i not in levels])
    values = _sortable(labels, "The index") if levels else None
    if values is None:
        return given
    # Whole tuples where they name one date each, so that df.loc[start:end] works.
    if values.dropna().is_unique or None in labels.names:
        return Axis((), index if values.dropna().is_unique else labels, values)
    return Axis(tuple(labels.names), labels, values)


def time_levels(index: pd.MultiIndex) -> list[int] | None:
    """Return the levels that tell the time: none if all are names, None if that is unclear."""
    ordered = {i: _sortable(level, "The index") for i, level in enumerate(index.levels)}
    dated = [i for i, values in ordered.items() if values is not None and is_time(values)]
    if dated:
        return dated if len(dated) == 1 else None
    lower = [str(name).lower() for name in index.names]
    if "year" in lower:
        return [i for i, name in enumerate(lower) if name in _CALENDAR]
    if _calendar_periods(index) is not None:
        return list(range(index.nlevels))
    numeric = [i for i, values in ordered.items() if values is not None]
    return numeric if len(numeric) <= 1 else None


def _calendar_periods(index: pd.MultiIndex) -> pd.Index | None:
    """Return the periods that levels such as (year, quarter) spell, if they do."""
    fields = {}
    for i, name in enumerate(index.names):
        text = pd.Series(index.levels[i].astype(str)).str.lower()
        months = text.str[:3].map({month: j + 1 for j, month in enumerate(MONTHS)})
        level = months if months.notna().all() else text.str.lstrip("qmw")
        numbers = pd.to_numeric(level, errors="coerce").reindex(index.codes[i]).to_numpy(float)
        if np.isnan(numbers[index.codes[i] >= 0]).any():
            return None
        if index.nlevels == 2 and index.names[0] == index.names[1]:  # as groupby leaves them
            top = np.nanmax(numbers)
            name = [("year" if top > 1000 else None), {4: "quarter", 12: "month"}.get(top)][i]
        fields[str(name).lower()] = numbers
    if "year" not in fields or len(fields) < 2 or not fields.keys() <= set(_CALENDAR):
        return None
    unit = max(fields, key=_CALENDAR.index)[0].upper().replace("H", "h")
    if "week" in fields and len(fields) > 2:
        return None
    weeks, first_month = fields.pop("week", None), 3 * fields.pop("quarter", 1) - 2
    parts = pd.DataFrame({"month": first_month, "day": 1, **fields})
    dates = pd.DatetimeIndex(pd.to_datetime(parts, errors="coerce"))
    if weeks is not None:  # 4 January is always in the first ISO week
        parts["week"], dates = weeks, dates + pd.to_timedelta(7 * weeks - 4, "D")
        dates = dates.where(dates.isocalendar()["week"].to_numpy(float, na_value=np.nan) == weeks)
    invalid = dates.isna() & parts.notna().all(axis=1).to_numpy()
    if invalid.any():
        raise DataError(f"{row_label(index, int(invalid.argmax()))} is not a date.")
    return dates.to_period(unit)


def _sortable(labels: pd.Index, name: str, *, codes: bool = True) -> pd.Index | None:
    """Return labels as dates or numbers, or None if they are only names.

    With ``codes``, numbers such as 197207 count as dates.
    """
    if isinstance(labels, pd.MultiIndex):
        return _calendar_periods(labels)
    if (dates := read_dates(labels, name)) is not None:
        return dates
    if _is_ranked(labels):
        return pd.Index(np.where(labels.isna(), np.nan, labels.codes))
    numbers = labels
    if not is_numeric_dtype(labels.dtype) or is_bool_dtype(labels.dtype):
        objects = labels.astype(object)
        if infer_dtype(objects) == "boolean":
            return objects.where(objects.notna(), np.nan).astype(float)
        numbers = pd.Index(pd.to_numeric(objects, errors="coerce"))
        unread = numbers.isna() & labels.notna()
        if 2 * unread.sum() >= labels.notna().sum():
            return None
        if unread.any():
            raise DataError(
                f"{name} holds numbers, but also {row_label(labels, int(unread.argmax()))}. "
                "Drop that row or correct its label."
            )
    exact = is_integer_dtype(numbers.dtype) and not numbers.hasnans
    values = numbers.to_numpy(np.int64) if exact else numbers.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise DataError(f"{name} holds an infinite value. Drop that row, or make it NaN.")
    dates = read_codes(pd.Index(values)) if codes else None
    return pd.Index(values) if dates is None else dates
