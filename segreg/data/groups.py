"""Reading ``group``: which rows belong to one entity."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from segreg.data.table import lookup, row_label
from segreg.errors import DataError, OptionError
from segreg.kernels.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Groups:
    """Each row's group, as a position in the sorted ``labels``; -1 if it is missing.

    Attributes
    ----------
    source
        The columns or index levels that the labels come from.
    """

    codes: Ints
    labels: pd.Index
    source: tuple[Hashable, ...]

    def take(self, rows: Ints) -> "Groups":
        """Return the groups of some rows that have one, without the groups left empty."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Groups(codes, self.labels[used], self.source)

    @property
    def name(self) -> str:
        """What the summary calls the groups."""
        return ", ".join(map(str, self.source))

    def read(self, frame: pd.DataFrame) -> Floats:
        """Return the groups of new rows, with NaN where one is missing."""
        new = read_groups(frame, list(self.source))
        found = self.labels.get_indexer(new.labels)
        if (found < 0).any():
            raise DataError(
                f"{self.name} has the value {row_label(new.labels, int(found.argmin()))}, which "
                "the fit never saw, so its effects are unknown. Drop those rows."
            )
        return np.append(found, np.nan)[new.codes]


def read_groups(frame: pd.DataFrame, group: object, argument: str = "group") -> Groups:
    """Return the groups that one or several columns or index levels make."""
    source = tuple(group) if isinstance(group, list | tuple) else (group,)
    if not source or not all(isinstance(name, Hashable) for name in source):
        raise OptionError(f"{argument}= takes the name of a column or index level, or a list.")
    keys = pd.DataFrame({str(name): lookup(frame, name, argument) for name in source})
    grouped = keys.groupby(list(keys), observed=True)
    try:
        codes = grouped.ngroup().fillna(-1).to_numpy(np.int64)
    except TypeError as error:
        raise DataError(
            f"{argument}={group!r} holds values that cannot be keys ({error}). Convert them to "
            "text, numbers or tuples."
        ) from error
    return Groups(codes, grouped.size().index, source)
