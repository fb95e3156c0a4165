"""Arithmetic on dates: the time that has elapsed, and which date comes before another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from segreg.data.dates import is_time
from segreg.kernels.arrays import Floats, Ints


def elapsed(values: pd.Index, origin: pd.Index) -> Floats:
    """Return the days, periods or plain difference since ``origin``'s one value."""
    if isinstance(values, pd.PeriodIndex) and isinstance(origin, pd.PeriodIndex):
        return np.where(values.isna(), np.nan, values.asi8 - origin.asi8[0].astype(float))
    try:
        difference = values - origin[0]
    except OverflowError:  # nanoseconds span only 292 years
        difference = values.as_unit("us") - origin.as_unit("us")[0]
    return np.asarray(difference / pd.Timedelta(days=1) if is_time(values) else difference, float)


def unit_of(values: pd.Index) -> str:
    """Return the unit that ``elapsed`` counts in."""
    if isinstance(values, pd.PeriodIndex):
        words = {"Y": "years", "Q": "quarters", "M": "months", "W": "weeks", "D": "days"}
        return words.get(values.freqstr.split("-")[0], f"periods of {values.freqstr}")
    return "days" if is_time(values) else "units"


@dataclass(frozen=True)
class Calendar:
    """The spacing of a series, which tells a missing period from the next one.

    Attributes
    ----------
    step
        The usual distance between dates, or None if there is none: then each date is the
        period after the one before it.
    weekdays
        Whether the series is daily and skips weekends.
    monthly
        Whether all dates fall in the same week of their month, so that ``step`` counts months.
    """

    step: float | None
    weekdays: bool = False
    monthly: bool = False

    @classmethod
    def of(cls, dates: pd.Index) -> "Calendar":
        """Infer the spacing of sorted, distinct dates."""
        if len(dates) < 2:
            return cls(None)
        gaps = _gaps(dates, monthly=False)
        monthly = isinstance(dates, pd.DatetimeIndex) and gaps.min() > 24 and np.ptp(dates.day) < 7
        if monthly:
            gaps = _gaps(dates, monthly=True)
        step = float(np.quantile(gaps, 0.25, method="lower"))
        steps = gaps / step
        # Summer time and late readings make steps differ by up to a tenth.
        if np.mean(np.abs(steps - np.maximum(steps.round(), 1)) < 0.12) < 0.8:
            return cls(None)
        daily = not monthly and unit_of(dates) == "days" and abs(step - 1) < 0.1
        days = _days(dates) if daily and gaps.max() > 2 else None
        return cls(step, days is not None and bool(np.is_busday(days).mean() > 0.95), bool(monthly))

    def periods(self, dates: pd.Index) -> Ints:
        """Return the period number of each of some sorted, distinct dates."""
        if self.step is None:
            return np.arange(len(dates))
        if self.weekdays and (days := _days(dates)) is not None:
            steps = np.busday_count(days[:-1], days[1:])
        else:
            steps = np.round(_gaps(dates, monthly=self.monthly) / self.step)
        return np.concatenate(([0], np.maximum(steps, 1).cumsum())).astype(np.int64)


def _gaps(dates: pd.Index, *, monthly: bool) -> Floats:
    return np.diff(12.0 * dates.year + dates.month if monthly else elapsed(dates, dates[:1]))


def _days(dates: pd.Index) -> np.ndarray | None:
    stamps = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
    if not isinstance(stamps, pd.DatetimeIndex):
        return None
    return stamps.tz_localize(None).to_numpy().astype("datetime64[D]")
