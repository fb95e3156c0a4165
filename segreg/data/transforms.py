"""The functions that segreg adds to formulas, or makes aware of time and missing values."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, stateful_transform

from segreg.data.calendar import Calendar
from segreg.data.formula import Use
from segreg.errors import DataError


class Timeline:
    """Looks up earlier periods of the same entity, for ``lag`` and ``diff``.

    Parameters
    ----------
    times
        Sorted, one per row; None if the order of time is not known.
    """

    def __init__(
        self, times: pd.Index | None, entities: pd.Index | None, calendar: Calendar | None
    ) -> None:
        self._times, self._entities, self._calendar = times, entities, calendar

    @cached_property
    def _slots(self) -> tuple[pd.Index, np.ndarray]:
        """Each row's period, alone and in a number that also holds its entity."""
        if self._times is None or self._calendar is None:
            raise DataError(
                "lag and diff follow time, but nothing says what order the rows have in time. "
                "Put the dates in the index."
            )
        codes, distinct = pd.factorize(self._times)
        periods = self._calendar.periods(distinct)[codes]
        owners = 0 if self._entities is None else pd.factorize(self._entities)[0]
        slots = pd.Index(owners * (periods[-1] + 1) + periods)
        if not slots.is_unique:
            raise DataError(
                f"lag and diff are ambiguous, as {self._times[slots.duplicated().argmax()]} has "
                "several rows. Name their entity, as in group='firm', or add to the index the "
                "level that tells them apart, as in df.set_index(['firm', 'date'])."
            )
        return slots, periods

    def _sources(self, k: int) -> np.ndarray:
        """Return the row that lies ``k`` periods before each, or -1."""
        slots, periods = self._slots
        source = slots.get_indexer(slots - k)
        source[(periods < k) | (periods - k > periods[-1])] = -1
        return source

    def complete(self, table: pd.DataFrame, uses: Iterable[Use]) -> np.ndarray:
        """Return which rows have all that they read. A comparison would hide a missing value."""
        complete = np.ones(len(table), bool)
        for name, lag in {(use.name, lag) for use in uses for lag in use.lags if use.name in table}:
            there = table[name].notna().to_numpy()
            complete &= np.append(there, False)[self._sources(lag)] if lag else there
        return complete

    def lag(self, values: Any, k: int = 1) -> pd.Series:
        """Return the values of ``k`` periods before, missing where that period is."""
        series = pd.Series(values).reset_index(drop=True)
        lagged = series.reindex(self._sources(k)).reset_index(drop=True) if k else series
        return lagged.astype(float) if series.dtype == bool else lagged

    def diff(self, values: Any, k: int = 1) -> pd.Series:
        """Return the change over ``k`` periods."""
        return pd.Series(np.asarray(values, float)) - self.lag(values, k)

    def context(self) -> dict[str, Any]:
        """Return the names that a formula can call, besides formulaic's own."""
        return {"lag": self.lag, "diff": self.diff, "sqrt": np.sqrt, **_SCALERS}


def _skipping_missing(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Let a transform learn from the values that are there; a lag always lacks some."""

    def scaled(values: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        numbers = np.asarray(values, float)
        if not _state:
            transform(numbers[~np.isnan(numbers)], *args, _state=_state, **options)
        return transform(numbers, *args, _state=_state, **options)

    return stateful_transform(scaled)


_SCALERS = {
    name: _skipping_missing(TRANSFORMS[name]) for name in ("center", "scale", "standardize")
}
