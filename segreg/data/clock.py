"""The order of time, which lags and serial correlation follow, and whose past each row is."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from segreg.data.axis import Axis, is_row_numbers, read_axis, read_panel_axis, time_levels
from segreg.data.dates import is_time
from segreg.data.lagged import is_lagged
from segreg.errors import DataError

TIME_NAMES = ("year", "date", "time", "timestamp", "period", "t")


def read_clock(
    frame: pd.DataFrame, axis: Axis, regressors: set[str], entity: tuple[Hashable, ...] = ()
) -> Axis | None:
    """Return the order of time, which lags and serial correlation follow, if it is clear.

    It differs from ``axis`` when regimes follow a threshold variable. Where some columns or
    levels name an ``entity``, dates may repeat.
    """
    if not axis.source or is_time(axis.values):
        return axis
    index = read_panel_axis(frame, entity, strict=False)
    if is_time(index.values):
        return index
    if axis.source[0] in frame.index.names or axis.name.lower() == "year":
        return axis
    dated = _dated_axes(frame, repeats=bool(entity))
    only = dated[0] if len(dated) == 1 else None
    if only is not None and is_time(only.values):
        return only
    # Without real dates, a name must do. An index may only number customers or samples.
    for each in (index, axis, only):
        if each is not None and _is_called_time(each):
            return each
    if entity and axis.name not in regressors and _is_even(axis.values.unique()):
        return axis
    if not index.given:
        return index
    if _is_even(axis.values.unique() if entity else axis.values):
        return axis
    if entity:  # the rows as given would run from one entity into the next
        return None if dated or axis.name in regressors else axis
    if dated or (is_row_numbers(frame.index) and not frame.index.is_monotonic_increasing):
        return None  # there is a time, or the table was sorted out of it
    if is_lagged(axis.values, frame):
        return index
    values = axis.values.dropna()
    if axis.name in regressors:  # a table sorted by its threshold has lost the order of time
        return None if values.is_monotonic_increasing or values.is_monotonic_decreasing else index
    return axis if values.is_unique and values.is_monotonic_increasing else None


def _is_called_time(axis: Axis) -> bool:
    return not axis.given and any(str(name).lower() in TIME_NAMES for name in axis.labels.names)


def _dated_axes(frame: pd.DataFrame, *, repeats: bool) -> list[Axis | None]:
    """Return the columns of dates, with None for an unreadable one, or else those that count."""
    dated: list[Axis | None] = []
    counting: list[Axis | None] = []
    for name in date_columns(frame):
        try:
            axis = read_axis(frame, name)
        except DataError:
            dated.append(None)
            continue
        if is_time(axis.values):
            dated.append(axis)
        elif _is_even(axis.values.unique() if repeats else axis.values):
            counting.append(axis)
    return dated or counting


def entities(frame: pd.DataFrame, clock: Axis) -> pd.Index | None:
    """Return the index levels besides time, which say whose row each is."""
    index = frame.index
    if not isinstance(index, pd.MultiIndex) or clock.given:
        return None
    timed = time_levels(index) or []
    others = [i for i in range(index.nlevels) if i not in timed]
    others = [i for i in others if index.names[i] not in clock.source]
    levels = [index.get_level_values(i) for i in others]
    if not timed and len(levels) > 1 and len(clock.values) == len(index):
        levels = [level for level in levels if not _numbers_dates(level, clock)] or levels
    return pd.MultiIndex.from_arrays(levels) if levels else None


def _numbers_dates(level: pd.Index, clock: Axis) -> bool:
    """Return whether a level only numbers a panel's dates, as a Dataset's dimension may."""
    codes, distinct = pd.factorize(level)
    repeats = level.name is not None and 1 < len(distinct) < len(level)
    return repeats and np.array_equal(codes, pd.factorize(clock.values)[0])


def _is_even(numbers: pd.Index) -> bool:
    """Return whether numbers are distinct and mostly one even step apart."""
    values = numbers.dropna()
    gaps = np.diff(np.sort(values.to_numpy()))
    return bool(values.is_unique and len(gaps) and np.isclose(gaps, gaps.min()).mean() > 0.5)


def date_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns whose type or name suggests that they hold the time."""
    kinds = (dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype) for dtype in frame.dtypes)
    columns = zip(map(str, frame.columns), kinds, strict=True)
    return [name for name, timed in columns if timed or name.lower() in TIME_NAMES]
