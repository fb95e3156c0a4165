"""Numbers and labels as a summary shows them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_LISTED = 8


def number(value: float) -> str:
    """Return a number in at most 10 characters, with at least 4 significant digits."""
    if np.isnan(value):
        return "nan"
    size = abs(value)
    if size != 0 and not 1e-3 <= size < 1e7:
        return f"{value:.3e}"
    return f"{value:.{4 if size == 0 else int(np.clip(4 - np.floor(np.log10(size)), 0, 6))}f}"


def as_text(labels: pd.Index) -> list[str]:
    """Return labels as short as they can be: dates without midnight, years without ``.0``."""
    if isinstance(labels, pd.MultiIndex):
        levels = [as_text(labels.get_level_values(i)) for i in range(labels.nlevels)]
        return [" ".join(parts) for parts in zip(*levels, strict=True)]
    if labels.dtype.kind == "f":
        return [
            np.format_float_positional(value, 10, fractional=False, trim="-")
            for value in labels.to_numpy()
        ]
    if isinstance(labels, pd.DatetimeIndex) and labels.is_normalized:
        return list(labels.strftime("%Y-%m-%d"))
    return list(map(str, labels.astype(str)))


def some(names: Sequence[object] | pd.Index) -> str:
    """Return the first few names for a note, and a mark if there are more."""
    return ", ".join(as_text(pd.Index(names[:_LISTED]))) + ", ..." * (len(names) > _LISTED)
