"""What summaries and figures show of the inference on breaks."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from segreg.errors import DataError, OptionError, between
from segreg.inference.break_statistics import classical_path
from segreg.inference.break_tests import (
    QUICK_WORK,
    TRIMMING,
    Tester,
    affordable_breaks,
)
from segreg.inference.sandwich import Sandwich
from segreg.report.text import as_text
from segreg.results.breaks import BreakInference

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class BreakReports(BreakInference):
    """The part of a result with consecutive regimes that presents their breaks."""

    def plot_f_path(self, ax: "Axes | None" = None, trimming: float = TRIMMING) -> "Axes":
        """Draw the classical F statistic for one break at each date, not divided by q.

        It shows where the evidence lies. For its strength, see ``break_tests``.
        """
        from segreg.report.plots import draw_curves

        self._require_least_squares("plot_f_path")
        sample, share = self._sample(), between("trimming", trimming, 0, 0.5, open=True)
        rows, path = classical_path(sample, max(int(share * sample.n + 1e-9), sample.q + 1))
        along, name = self._abscissa(None)
        places = along[np.flatnonzero(self._problem.weights)[rows]]
        return draw_curves(ax, places, {"F": path}, (name, f"F statistic for one {self._noun}"))

    def _marks(self) -> tuple[pd.Index, tuple[pd.Index, pd.Index] | None]:
        breaks, axis = self._starts(), self._design.axis
        if self.k == 1:
            return breaks, None
        try:
            intervals = self.break_conf_int()
            lower, upper = (self._labels_like(intervals[end]) for end in ("lower", "upper"))
            return breaks, (axis.place(lower, "lower"), axis.place(upper, "upper"))
        except (DataError, OptionError):  # this fit has no intervals
            return breaks, None

    @cached_property
    def _headline(self) -> tuple[pd.DataFrame | None, str]:
        """The summary's test of no break, if there is one, and the note that goes with it."""
        sample, noun = self._sample(), self._noun
        tester = Tester(self._options, Sandwich(), work=QUICK_WORK)
        most = affordable_breaks(sample, bootstrap=self.is_threshold)
        if most == 0:
            return None, f"No test of no {noun}, which is slow at this size: see break_tests()."
        try:
            table = self._test(tester, sample, TRIMMING, most, ("UDmax" if most > 1 else "supF",))
        except (DataError, OptionError) as error:
            return None, f"No test of no {noun}: {error}"
        scope = f"at the given {noun}s"
        if not self._known:
            scope = f"up to {most}" if most > 1 else "one"
            scope = f"against {scope}, with trimming {TRIMMING}"
        note = (
            f"{table.index[0]} tests no {noun} {scope}. It allows for serial correlation and "
            "unequal variances, and is not divided by q."
        )
        return table, note

    def _tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        if not self._problem.is_least_squares:
            return {}
        tables = {}
        if self.k > 1 and not self._known:
            intervals = self.break_conf_int(alpha)
            ends = {key: as_text(self._labels_like(intervals[key])) for key in ("lower", "upper")}
            marks = np.where(intervals["clipped"], "clipped", "")
            marks = np.where(np.isinf(intervals["rows_before"]), "not located", marks)
            index = pd.Index(as_text(self.breaks), name=self._noun)
            kind = "likelihood-ratio " * self.is_threshold
            title = f"{self._noun.title()}s, with {100 * (1 - alpha):g}% {kind}intervals"
            tables[title] = pd.DataFrame(ends | ({"note": marks} if any(marks) else {}), index)
        return tables | self._test_tables(self._headline[0], self._noun)

    def _labels_like(self, column: pd.Series) -> pd.Index:
        nested = isinstance(self._design.axis.labels, pd.MultiIndex)
        return pd.MultiIndex.from_tuples(column) if nested else pd.Index(column)

    def _break_notes(self) -> list[str]:
        rule = (
            f"A row is above a threshold if its {self._design.axis.name} is at least that value. "
            "Any threshold down to the next lower value in the data fits as well."
        )
        notes = [rule] * (self.is_threshold and self.k > 1 and not self._known)
        return [*notes, self._headline[1]] if self._problem.is_least_squares else notes
