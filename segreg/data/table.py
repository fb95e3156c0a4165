"""Finding names among a frame's columns and index levels."""

from collections.abc import Hashable

import pandas as pd

from segreg.data.dataset import as_dataset, flatten, is_xarray, select
from segreg.errors import DataError, suggest


def read_frame(data: object) -> pd.DataFrame:
    """Return the data as a frame. A Series is one column, called ``y`` if it has no name."""
    if isinstance(data, pd.Series):
        return data.to_frame("y" if data.name is None else data.name)
    if is_xarray(data):
        dataset = as_dataset(data)
        return flatten(dataset, *select(dataset, [*dataset.data_vars, *dataset.coords]))
    if not isinstance(data, pd.DataFrame):
        raise DataError(
            "data must be a pandas DataFrame or Series, or an xarray Dataset or DataArray, not "
            f"{type(data).__name__}. Convert it first, with pd.DataFrame(...)."
        )
    return data


def names(frame: pd.DataFrame) -> list[str]:
    """Return the names that a formula can use: columns, then named index levels."""
    levels = [name for name in frame.index.names if name is not None]
    return [str(name) for name in [*frame.columns, *levels]]


def lookup(frame: pd.DataFrame, name: Hashable, role: str) -> pd.Series:
    """Return a column, or else an index level, on row numbers."""
    found = [i for i, column in enumerate(frame.columns) if str(column) == str(name)]
    if len(found) > 1:
        raise DataError(f"{len(found)} columns are called {name!r}. Rename or drop all but one.")
    if found:
        return frame.iloc[:, found[0]].reset_index(drop=True)
    for level, level_name in enumerate(frame.index.names):
        if level_name is not None and str(level_name) == str(name):
            return frame.index.get_level_values(level).to_series(index=pd.RangeIndex(len(frame)))
    raise DataError(
        f"{role} names {name!r}, which is not a column or index level. "
        + suggest(name, names(frame))
    )


def row_label(index: pd.Index, position: int) -> str:
    """Return a row's label as an error message shows it."""
    label = index[position : position + 1].tolist()[0]
    return repr(label) if isinstance(label, str) else str(label)
