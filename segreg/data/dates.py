"""Reading dates however they are held."""

import re
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from segreg.errors import DataError

_PERIOD_SPELLINGS = [
    (r"(\d{4})[-_:/ ]?[Qq]([1-4])", r"\1Q\2", "Q"),
    (r"[Qq]([1-4])[-_:/ ]?(\d{4})", r"\2Q\1", "Q"),
    (r"(\d{4})(?:[-/]|[-_ ]?[Mm])(0?[1-9]|1[0-2])", r"\1-\2", "M"),
    (r"(0?[1-9]|1[0-2])[-/](\d{4})", r"\2-\1", "M"),
    (r"(0[1-9]|1[0-2])\.((?:19|20)\d\d)", r"\2-\1", "M"),
]
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?i)(?<![a-z])({'|'.join(MONTHS)})"
_OFFSET = r":\d\d(?:\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)(?: \d{4})?$"
# Applied in turn to an example, these leave its format. Only the order of day and month is open.
_FIELDS = [
    (r"(:\d\d(?:\.\d+)? ?)(Z|[+-]\d\d(:?\d\d)?)(?=( \d{4})?$)", r"\1%z"),
    (r"(:\d\d:\d\d)\.\d+", r"\1.%f"),
    (r"\d+:\d\d(?=.*[AaPp][Mm])", "%I:%M"),
    (r"(?<![\d:])\d+:\d\d", "%H:%M"),
    (r":\d\d", ":%S"),
    (r"(?<![A-Za-z])[AaPp][Mm]\b|(?<=%[MS])[AaPp][Mm]\b", "%p"),
    (r"\b(UTC|GMT)$", "%Z"),
    (r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)\b", "%a"),
    (r"(?i)\b[a-z]+day\b", "%A"),
    (_MONTH + "[a-z]+", "%B"),
    (_MONTH, "%b"),
    (r"\d{4}", "%Y"),
]
_YEAR_LAST = r"\d{1,2}[-./]\d{1,2}[-./](?:\d{4}|\d{2})\b.*"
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
    try:
        codes, distinct = pd.factorize(labels)
    except TypeError as error:
        raise DataError(f"{name} must hold single values, not lists: {error}.") from error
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
    except (ValueError, re.error) as error:
        raise DataError(f"{name} cannot be read as dates: {error}") from error
    return None if dates is None else dates.take(codes, fill_value=pd.NaT)


def read_codes(numbers: pd.Index) -> pd.Index | None:
    """Return numbers such as 197207 or 19720731 as dates, if all of them are."""
    low, high = numbers.min(), numbers.max()
    for scale, spelling, unit in ((100, "%Y%m", "M"), (10_000, "%Y%m%d", "D")):
        if 1800 * scale < low and high < 2200 * scale and (numbers.dropna() % 1 == 0).all():
            codes, distinct = pd.factorize(numbers)
            text = distinct.astype(np.int64).astype(str)
            dates = pd.to_datetime(text, format=spelling, errors="coerce")
            if not dates.hasnans:
                return dates.to_period(unit).take(codes, fill_value=pd.NaT)
    return None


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
    if "%y" in _formats(typical[0])[0]:
        years = np.unique(complete[0].dropna().year)
        if np.diff(years, prepend=years[0]).max() > 100 - np.ptp(years):
            raise DataError(
                f"{name} holds dates such as {text[complete[0].argmax()]!r}, whose century is "
                "unclear. Write the years with four digits."
            )
    return _in_own_offset(complete[0], text) if re.search(_OFFSET, typical[0]) else complete[0]


def _in_own_offset(dates: pd.Index, text: pd.Index) -> pd.Index:
    """Return UTC times at the largest offset in their text, where midnights keep their day."""
    examples = text[~text.str[-10:].duplicated()]
    offsets = {match[1] for each in examples if (match := re.search(_OFFSET, each))}
    return dates.tz_convert(min(pd.Timestamp(f"2000-01-01 00:00{each}") for each in offsets).tz)


def _looks_like_date(text: str) -> bool:
    patterns = [pattern for pattern, _, _ in _PERIOD_SPELLINGS]
    patterns += [_YEAR_LAST, r"\d{4}[-./]\d{1,2}[-./]\d{1,2}([T ].*)?", r"\d{4}-W\d\d"]
    if any(re.fullmatch(pattern, text) for pattern in patterns):
        return True
    named = re.search(_MONTH, text) and re.search(r"(?<!\d)\d{4}\b|^\d\d?-\w{3}-\d\d\b", text)
    return bool(named) and pd.notna(pd.to_datetime(text, format="mixed", errors="coerce"))


def _formats(example: str) -> list[str]:
    """Return the formats that a date may be spelt in."""
    for pattern, code in _FIELDS:
        example = re.sub(pattern, code, example, count=1)
    orders = ["dm", "md"]
    if "%b" in example.lower():
        orders = ["d"]
    elif example.startswith("%Y"):
        orders = ["md"]
    formats = []
    for order in orders:
        spelling = example
        for code in order + "y" * ("%Y" not in example):
            spelling = re.sub(r"\d+", f"%{code}", spelling, count=1)
        formats.append(spelling)
    return formats


def _readings(text: pd.Index, example: str) -> list[pd.Index]:
    """Return each way to read strings spelt like ``example``, with NaT where one fails."""
    for pattern, standard, unit in _PERIOD_SPELLINGS:
        if re.fullmatch(pattern, example):
            spelt = text.str.replace(pattern, standard, regex=True)
            return [pd.PeriodIndex(spelt.where(text.str.fullmatch(pattern)), freq=unit)]
    if re.fullmatch(r"\d{4}-W\d\d", example):
        return [pd.to_datetime(text + "-1", format="%G-W%V-%u", errors="coerce")]
    # Offsets that change with summer time have no one time zone in common.
    utc = bool(re.search(_OFFSET + r"|\b(UTC|GMT)$", example))
    read = partial(pd.to_datetime, errors="coerce", utc=utc)
    if re.match(r"\d{4}", example) and pd.notna(read(example, format="ISO8601")):
        return [read(text, format="ISO8601")]
    readings = [read(text, format=each) for each in _formats(example)]
    if re.search(_MONTH, example) and (readings[0].isna() & (text != "")).any():
        return [read(text, format="mixed")]  # slow, but month names leave no doubt
    return readings


def localise(dates: pd.DatetimeIndex, zone: object) -> pd.DatetimeIndex:
    """Return the first moment at which the clocks of ``zone`` reach each of some times."""
    return dates.tz_localize(zone, np.ones(len(dates), bool), nonexistent="shift_forward")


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
            return localise(values, model.tz) if naive else values.tz_convert(model.tz)
    elif type(values) is type(model) if is_time(model) else not is_time(values):
        return values
    raise DataError(
        f"{name} holds values such as {values[0]}, which cannot be placed among the data's "
        f"{model[0]} to {model[-1]}. Give them the same type."
    )
