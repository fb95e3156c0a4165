"""From ``min_size`` and ``breaks``, in the user's terms, to the splits that are allowed."""

import datetime
import numbers
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from segreg.data.dates import is_time, localise
from segreg.data.design import Design
from segreg.data.table import row_label
from segreg.errors import OptionError, between, whole
from segreg.kernels.arrays import Ints
from segreg.problem.effects import Effects
from segreg.problem.structures import Segments

_MONTHS = {"y": 12, "ys": 12, "ye": 12, "year": 12, "q": 3, "qs": 3, "qe": 3, "quarter": 3}
_MONTHS |= {"M": 1, "MS": 1, "me": 1, "mo": 1, "month": 1}
_SPANS = {"w": "W", "week": "W", "d": "D", "day": "D", "h": "h", "s": "s"}


@dataclass(frozen=True)
class MinSize:
    """The least that a regime must hold: some rows, and perhaps some dates or a stretch of time."""

    rows: int
    duration: Any = None
    spelling: str = ""
    dates: int = 0

    def __str__(self) -> str:
        if self.dates and not self.spelling:
            return f"{self.dates:,} date{'s' * (self.dates != 1)}"
        return self.spelling or f"{self.rows:,} row{'s' * (self.rows != 1)}"


def read_min_size(min_size: object, design: Design, default: int) -> MinSize:
    """Read a number of rows, a share of them or a duration."""
    n, q = design.x.shape
    if min_size is None:
        return MinSize(default)
    if isinstance(min_size, str | datetime.timedelta | np.timedelta64 | pd.offsets.BaseOffset):
        duration, values = _read_duration(min_size), design.axis.values
        fixed = isinstance(duration, pd.Timedelta)
        if not is_time(values) or (isinstance(values, pd.TimedeltaIndex) and not fixed):
            raise OptionError(
                f"min_size={min_size!r} is a duration, but the order ({design.axis.name}) is not "
                "one of dates. Give a number of rows."
            )
        return MinSize(q + 1, duration, str(min_size))
    return MinSize(read_count(min_size, n))


def read_segment_size(
    min_size: object, design: Design, effects: Effects | None, *, known: bool
) -> MinSize:
    """Read the ``min_size`` of segments, which in a panel counts dates."""
    (n, q), own = design.x.shape, 0 if effects is None else int(effects.free.sum())
    if not design.counts_dates:
        if design.groups is not None and min_size is None and not known:
            return MinSize(
                max(default_rows(n, q), min(15 * n // 100, 30 * len(design.groups.labels)))
            )
        return read_min_size(min_size, design, q if known else default_rows(n, q))
    dates = int(design.times.max()) + 1
    if min_size is None:
        usual = min(max(own + 1, 2, min(15 * dates // 100, max(30, 5 * q))), max(dates, own + 1))
        return MinSize(q, dates=own + 1) if known else MinSize(q + 1, dates=usual)
    if not isinstance(min_size, numbers.Real) or isinstance(min_size, np.timedelta64):
        return replace(read_min_size(min_size, design, q), dates=own + 1)
    count = read_count(min_size, dates)
    if count < own:
        raise OptionError(
            f"min_size={min_size} allows regimes with fewer dates than each entity's {own} "
            f"coefficients. Use min_size>={own + 1}."
        )
    return MinSize(q, dates=count)


def read_count(min_size: object, total: int) -> int:
    """Read a ``min_size`` that is a number of rows or dates, or a share of ``total``."""
    if isinstance(min_size, numbers.Integral):
        return whole("min_size", min_size, 1)
    return max(int(between("min_size", min_size, 0, 1, open=True) * total + 1e-9), 1)


def _read_duration(duration: Any) -> Any:
    """Return a fixed length of time, or an offset on the calendar."""
    error = OptionError(
        f"min_size={duration!r} is not a duration such as '15min', '36h', '90D', '6M' or '2Y'. "
        "Rows are given as a number, without quotes."
    )
    if isinstance(duration, pd.offsets.Day):
        duration = f"{duration.n}D"
    if isinstance(duration, pd.offsets.BaseOffset) and not isinstance(duration, pd.offsets.Tick):
        return duration
    if isinstance(duration, str) and (match := re.fullmatch(r"([\d.]*) *(\D*)", duration.strip())):
        count, unit = match[1] or "1", match[2]
        word = unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()
        if unit in ("", "m") or not re.fullmatch(r"\d*\.?\d+", count):  # minutes, or months?
            raise error
        if months := _MONTHS.get(unit, _MONTHS.get(word, 0)) * float(count):
            if not months.is_integer() or months > 12_000:
                raise error
            return pd.DateOffset(months=int(months))
        duration = count + _SPANS.get(word, unit)
    try:
        length = pd.Timedelta(duration)
    except (ValueError, OverflowError) as cause:
        raise error from cause
    if not length > pd.Timedelta(0):
        raise error
    return length


def default_rows(n: int, q: int) -> int:
    """Return the default ``min_size`` of segments: 15% of short series, 30 rows of long ones."""
    return max(q + 1, min(15 * n // 100, max(30, 5 * q)))


def free_segments(design: Design, min_size: MinSize) -> Segments:
    """Return the splits between different values of the axis that respect ``min_size``."""
    n, q = design.x.shape
    if min_size.rows < q:
        raise OptionError(
            f"min_size={min_size.rows} allows regimes with fewer rows than their {q} "
            f"coefficients. Use min_size>={q + 1}."
        )
    keys = design.axis.keys
    cuts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1], [True])))
    # Rows of weight 0 keep their place but tell nothing, so a regime needs q others.
    counted = np.concatenate(([0], np.cumsum(design.weights > 0)))[cuts]
    reach = np.searchsorted(cuts, cuts + min(min_size.rows, n + 1))
    if min_size.dates:
        reach = np.maximum(
            reach, np.minimum(np.arange(len(cuts)) + min(min_size.dates, n + 1), len(cuts))
        )
    if counted[-1] < n:
        reach = np.maximum(reach, np.searchsorted(counted, counted + q))
    if min_size.duration is not None:
        times = _starts_and_end(design.axis.values[cuts[:-1]])
        # Months of different lengths can move a later start to an earlier end.
        reach = np.maximum.accumulate(np.maximum(reach, _reach(times, min_size.duration)))
    return Segments(cuts, reach)


def _reach(times: Any, duration: Any) -> Ints:
    """Return the first of some sorted times that is at least ``duration`` after each."""
    zone = getattr(times, "tz", None)
    # Days and months pass on the wall clock, whatever summer time adds or takes.
    hours = isinstance(duration, pd.Timedelta) and duration % pd.Timedelta(days=1)
    try:
        if zone is None or hours:
            ends = times + duration
        else:
            ends = localise(times.tz_localize(None) + duration, zone)
    except (OverflowError, pd.errors.OutOfBoundsDatetime):
        return np.full(len(times), len(times))
    return times.as_unit(ends.unit).searchsorted(ends)


def _starts_and_end(dates: Any) -> Any:
    """Return when each date begins, and then when the last one ends."""
    if isinstance(dates, pd.PeriodIndex):
        return dates.append(dates[-1:] + 1).to_timestamp()
    if len(dates) == 1:
        return dates.append(dates)
    gaps = dates[-14:].diff()[1:]
    return dates.append(
        dates[-1:] + gaps[gaps <= 1.12 * gaps.min()].max()
    )  # a month, at its longest


def check_capacity(segments: Segments, k: int, min_size: MinSize, q: int) -> None:
    """Refuse more regimes than the data has room for."""
    most, n = segments.capacity(k), int(segments.cuts[-1])
    if most == k:
        return
    if k * min_size.dates > segments.units:
        raise OptionError(
            f"k={k} regimes of at least {min_size} need {k * min_size.dates:,} dates, but there "
            f"are {segments.units:,}. Use {f'k<={most} or ' * (most > 0)}a smaller min_size."
        )
    if most == 0:
        raise OptionError(
            f"A regime with {q} coefficients needs at least {min_size}, but there are {n:,} "
            "rows in all. Use fewer terms, a smaller min_size or more data."
        )
    need = f"need {k * min_size.rows:,} rows, but there are {n:,}"
    if k * min_size.rows <= n:
        need = f"do not fit in {n:,} rows on {segments.units:,} distinct dates or values"
    raise OptionError(
        f"k={k} regimes of at least {min_size} {need}. Use k<={most} or a smaller min_size."
    )


def known_segments(design: Design, breaks: Any, min_size: MinSize) -> Segments:
    """Return the one split whose regimes start at, or first after, the labels ``breaks``."""
    axis = design.axis
    single = not is_list_like(breaks) or (
        isinstance(breaks, tuple)
        and isinstance(axis.labels, pd.MultiIndex)
        and len(breaks) == axis.labels.nlevels
        and not isinstance(breaks[0], tuple)
    )
    labels = pd.Index([breaks] if single else list(breaks))
    free = free_segments(design, min_size)
    check_capacity(free, 1, min_size, design.x.shape[1])
    starts: Ints = np.zeros(0, dtype=np.int64)
    given = []
    for position in range(len(labels)):
        value = axis.place(pd.Index(labels[position : position + 1].tolist()), "breaks")
        start = 0 if value.hasnans else int((axis.values < value[0]).sum())
        if not 0 < start < len(axis.values):
            raise OptionError(
                f"The break {row_label(labels, position)} is not inside the data, which runs "
                f"from {row_label(axis.labels, 0)} to {row_label(axis.labels[-1:], 0)}. "
                "A break is the first label of a new regime."
            )
        starts = np.append(starts, start)
        given.append(value[0])
    cuts = np.sort(np.append(starts, [0, len(axis.values)]))
    units = np.searchsorted(free.cuts, cuts)
    for regime in np.flatnonzero(free.reach[units[:-1]] > units[1:]):
        raise OptionError(
            f"breaks leaves {cuts[regime + 1] - cuts[regime]} rows for the regime from "
            f"{row_label(axis.labels, cuts[regime])}, which has {design.x.shape[1]} coefficients "
            f"and needs at least {min_size}. Move or drop a break."
        )
    return replace(Segments.at(cuts), given=tuple(given))
