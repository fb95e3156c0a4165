"""What results share whose regimes lie along an axis: breaks, and routing by them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.data.table import row_label
from segreg.errors import DataError, OptionError
from segreg.kernels.arrays import Floats, Ints
from segreg.problem.spells import Spells, run_edges
from segreg.results.base import Results

if TYPE_CHECKING:
    from segreg.milp.frozen import Turns


@dataclass(frozen=True, eq=False, repr=False)
class OrderedResults(Results):
    """The part of a result whose regimes are made of runs of rows along the axis."""

    @property
    def breaks(self) -> pd.Index:
        """The first label after each change of regime."""
        return self._design.axis.labels.take(self._edges[1:-1])

    @cached_property
    def _edges(self) -> Ints:
        return run_edges(self._solution.labels)

    def _starts(self) -> pd.Index:
        """Return the values on the axis from which a new regime holds."""
        return self._design.axis.values[self._edges[1:-1]]

    def _marks(self) -> tuple[pd.Index, tuple[pd.Index, pd.Index] | None]:
        return self._starts(), None

    def _turns(self, decisions: set[str]) -> "Turns | None":
        from segreg.milp.frozen import Turns

        axis = self._design.axis
        if self.k == 1 or axis.name not in decisions:
            return None
        if isinstance(self._problem.structure, Spells) or axis.labels.dtype.kind not in "iuf":
            raise OptionError(
                f"{axis.name!r} cannot be a variable in this fit. Give it numbers, or pass regime=."
            )
        starts = self._starts().to_numpy(float)
        return Turns(axis.name, starts, starts - axis.labels.to_numpy(float)[self._edges[1:-1] - 1])

    def _order_notes(self) -> list[str]:
        notes = []
        if self._design.axis.given:
            notes.append("Regimes follow the rows as given; a sorted table shows false breaks.")
        if not self._design.timed:
            notes.append("The order of time is unknown, so errors are taken in the input's order.")
        return notes

    def _route(self, frame: pd.DataFrame, x: Floats) -> Floats:
        axis = self._design.axis
        if axis.given and frame.index.equals(self._design.index):
            values = pd.Index(np.arange(len(frame)))  # labels may repeat, but positions do not
        else:
            values = axis.read(frame)
        if axis.given:
            self._check_same_rows(frame, x, values)
        passed, known = np.zeros(len(values), np.int64), np.asarray(values.notna())
        for start in self._starts():
            passed += np.asarray(values >= start)
        regimes = self._solution.labels[self._edges[passed]]
        return np.where(known[:, None], np.eye(self.k)[regimes], np.nan)

    def _check_same_rows(self, frame: pd.DataFrame, x: Floats, positions: pd.Index) -> None:
        """Refuse new rows whose numbers merely start again from 0, as a new frame's do."""
        found = self._design.axis.values.get_indexer(positions)
        other = (found >= 0) & (np.abs(x - self._design.x[found]) > 1e-9).any(axis=1)
        if not np.ptp(self._design.x, axis=0).any() and frame.columns.empty:  # nothing to compare
            other = (found >= 0) & (len(frame) != len(self._design.index))
        if other.any():
            raise DataError(
                f"The fit follows the order of the rows, and new row "
                f"{row_label(frame.index, int(other.argmax()))} has a fitted row's label but "
                "not its values. Pass regime= (-1 is the last), or number new rows after the old."
            )
