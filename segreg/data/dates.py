"""Reading dates however they are held, and measuring the time between them."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from segreg.errors import DataError
from segreg.kernels.arrays import Floats, Ints

_PERIOD_SPELLINGS = [
    (r"(\d{4})[-_:/ ]?[Qq]([1-4])", r"\1Q\2", "Q"),
    (r"[Qq]([1-4])[-_:/ ]?(\d{4})", r"\2Q\1", "Q"),
    (r"(\d{4})(?:[-/]|[-_ ]?[Mm])(0?[1-9]|1[0-2])", r"\1-\2", "M"),
    (r"(0?[1-9]|1[0-2])[-/](\d{4})", r"\2-\1", "M"),
]
_YEAR_LAST = r"\d{1,2}[-./]\d{1,2}[-./](?:\d{4}|\d{2})\b(.*)"
_SAMPLE = 25


def is_time(values: pd.Index) -> bool:
    """Return whether these are dates, periods or durations."""
    return isinstance(values, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)


def read_dates(labels: pd.Index, name: str) -> pd.Index | None:
    """Return labels as dates, periods or durations, or None if they are something else."""
    if is_time(labels):
        return labels
    if is_numeric_dtype(labels.dtype):
        return None
    codes, distinct = pd.factorize(labels)
    distinct = pd.Index(np.asarray(distinct, dtype=object), dtype=object, tupleize_cols=False)
    kind = infer_dtype(distinct)
    try:
        if kind in ("date", "datetime", "datetime64"):
            zones = {str(getattr(each, "tzinfo", None)) for each in distinct}
            dates: pd.Index | None = pd.to_datetime(distinct, utc=len(zones - {"None"}) > 1)
        elif kind in ("timedelta", "timedelta64"):
            dates = pd.to_timedelta(distinct)
        elif kind == "period":
            dates = pd.PeriodIndex(distinct)
        else:
            dates = _read_text(distinct.astype(str).str.strip(), name)
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{name} cannot be read as dates: {error}") from error
    return None if dates is None else dates.take(codes, fill_value=pd.NaT)


def _read_text(text: pd.Index, name: str) -> pd.Index | None:
    """Return distinct strings as dates, if most of them are spelt like dates."""
    filled = text[text != ""]
    sample = filled[:: len(filled) // _SAMPLE + 1].tolist()
    typical = [each for each in sample if _looks_like_date(each)]
    if not typical or 2 * len(typical) < len(sample):
        return None
    readings = _readings(text, typical[0])
    unread = [dates.isna() & (text != "") for dates in readings]
    complete = [dates for dates, bad in zip(readings, unread, strict=True) if not bad.any()]
    if not complete:
        cell = text[min(unread, key=np.sum).argmax()]
        raise DataError(
            f"{name} holds dates such as {typical[0]!r}, but {cell!r} is not one, or is spelt "
            "another way. Drop that row, or convert the dates with pd.to_datetime."
        )
    if not complete[0].equals(complete[-1]):
        cell = text[(complete[0] != complete[-1]).argmax()]
        raise DataError(
            f"{name} holds dates such as {cell!r}, in which the day or the month may come "
            "first. Convert them with pd.to_datetime(..., format=...)."
        )
    return complete[0]


def _looks_like_date(text: str) -> bool:
    patterns = [pattern for pattern, _, _ in _PERIOD_SPELLINGS]
    patterns += [_YEAR_LAST, r"\d{4}[-./]\d{1,2}[-./]\d{1,2}([T ].*)?", r"\d{4}-W\d\d"]
    if any(re.fullmatch(pattern, text) for pattern in patterns):
        return True
    months = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    named = re.search(rf"\b({months})", text, re.I) and re.search(r"\b\d{4}\b", text)
    return bool(named) and pd.notna(pd.to_datetime(text, format="mixed", errors="coerce"))


def _readings(text: pd.Index, example: str) -> list[pd.Index]:
    """Return each way to read strings spelt like ``example``, with NaT where one fails."""
    for pattern, standard, unit in _PERIOD_SPELLINGS:
        if re.fullmatch(pattern, example):
            spelt = text.str.replace(pattern, standard, regex=True)
            return [pd.PeriodIndex(spelt.where(text.str.fullmatch(pattern)), freq=unit)]
    if re.fullmatch(r"\d{4}-W\d\d", example):
        return [pd.to_datetime(text + "-1", format="%G-W%V-%u", errors="coerce")]
    # Offsets that change with summer time have no one time zone in common.
    utc = bool(re.search(r":\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$", example))
    if match := re.fullmatch(_YEAR_LAST, example):
        mark = re.findall(r"[-./]", example)[0]
        year = "%Y" if re.search(r"[-./]\d{4}", example) else "%y"
        clock = (guess_datetime_format(f"2000-01-13{match[1]}") or "").removeprefix("%Y-%m-%d")
        formats = [mark.join([*order, year]) + clock for order in (("%d", "%m"), ("%m", "%d"))]
    elif re.match(r"\d{4}", example) and not re.search("[a-z]", example):
        formats = ["ISO8601"]
    else:
        formats = ["mixed"]  # month names leave no doubt
    return [pd.to_datetime(text, format=each, errors="coerce", utc=utc) for each in formats]


def like(values: pd.Index, model: pd.Index, name: str) -> pd.Index:
    """Return ``values`` in the type of ``model``, so that the two can be compared."""
    years = is_numeric_dtype(values.dtype) and bool(values.isin(range(1000, 3000)).all())
    if years and isinstance(model, pd.DatetimeIndex | pd.PeriodIndex):
        values = pd.to_datetime(values.astype(int).astype(str), format="%Y")
    if isinstance(model, pd.PeriodIndex):
        if isinstance(values, pd.PeriodIndex):
            return values.asfreq(model.freq, how="start")
        if isinstance(values, pd.DatetimeIndex):
            return values.tz_localize(None).to_period(model.freq)
    elif isinstance(model, pd.DatetimeIndex):
        if isinstance(values, pd.PeriodIndex):
            values = values.to_timestamp()
        if isinstance(values, pd.DatetimeIndex):
            naive = values.tz is None or model.tz is None
            return values.tz_localize(model.tz) if naive else values.tz_convert(model.tz)
    elif type(values) is type(model) if is_time(model) else not is_time(values):
        return values
    raise DataError(
        f"{name} holds values such as {values[0]}, which cannot be placed among the data's "
        f"{model[0]} to {model[-1]}. Give them the same type."
    )


def elapsed(values: pd.Index, origin: pd.Index) -> Floats:
    """Return the days, periods or plain difference since ``origin``'s one value."""
    if isinstance(values, pd.PeriodIndex) and isinstance(origin, pd.PeriodIndex):
        return np.where(values.isna(), np.nan, values.asi8 - origin.asi8[0].astype(float))
    difference = values - origin[0]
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
    """

    step: float | None
    weekdays: bool = False

    @classmethod
    def of(cls, dates: pd.Index) -> "Calendar":
        """Infer the spacing of sorted, distinct dates."""
        gaps = np.diff(elapsed(dates, dates[:1]))
        if len(gaps) == 0:
            return cls(None)
        step = float(np.quantile(gaps, 0.25, method="lower"))
        steps = gaps / step
        # Months, summer time and late readings make steps differ by up to a tenth.
        if np.mean(np.abs(steps - np.maximum(steps.round(), 1)) < 0.12) < 0.8:
            return cls(None)
        days = _days(dates) if unit_of(dates) == "days" and abs(step - 1) < 0.1 else None
        return cls(step, days is not None and gaps.max() > 2 and bool(np.is_busday(days).all()))

    def periods(self, dates: pd.Index) -> Ints:
        """Return the period number of each of some sorted, distinct dates."""
        if self.step is None:
            return np.arange(len(dates))
        if self.weekdays and (days := _days(dates)) is not None:
            steps = np.busday_count(days[:-1], days[1:])
        else:
            steps = np.round(np.diff(elapsed(dates, dates[:1])) / self.step)
        return np.concatenate(([0], np.maximum(steps, 1).cumsum())).astype(np.int64)


def _days(dates: pd.Index) -> np.ndarray | None:
    stamps = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
    if not isinstance(stamps, pd.DatetimeIndex):
        return None
    return stamps.tz_localize(None).to_numpy().astype("datetime64[D]")
