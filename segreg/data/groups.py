"""Reading ``group``: which rows belong to one entity."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from segreg.data.table import lookup
from segreg.errors import OptionError
from segreg.kernels.arrays import Ints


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


def read_groups(frame: pd.DataFrame, group: object, argument: str = "group") -> Groups:
    """Return the groups that one or several columns or index levels make."""
    source = tuple(group) if isinstance(group, list | tuple) else (group,)
    if not source or not all(isinstance(name, Hashable) for name in source):
        raise OptionError(f"{argument}= takes the name of a column or index level, or a list.")
    keys = pd.DataFrame({str(name): lookup(frame, name, argument) for name in source})
    grouped = keys.groupby(list(keys), observed=True)
    return Groups(grouped.ngroup().fillna(-1).to_numpy(np.int64), grouped.size().index, source)
