"""From xarray's dimensions to a frame's rows, and back."""

import builtins
import math
import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from segreg.errors import DataError, suggest
from segreg.kernels.arrays import Ints

MAX_ROWS = 100_000_000
_PLACEHOLDERS = ("index", "dim_0")  # what xarray calls a dimension that was given no name


def is_xarray(data: object) -> bool:
    """Return whether this is a Dataset or a DataArray, without importing xarray."""
    xr = sys.modules.get("xarray")
    return xr is not None and isinstance(data, xr.Dataset | xr.DataArray)


def as_dataset(data: Any) -> Any:
    """Return a Dataset. A DataArray is one variable, called ``y`` if it has no name."""
    if hasattr(data, "data_vars"):
        return data
    name = "y" if data.name is None else data.name
    if name in data.coords:
        raise DataError(f"The DataArray and one of its coordinates are both {name!r}. Rename one.")
    return data.to_dataset(name=name)


def check_names(wanted: Iterable[object], known: Iterable[object], role: str) -> None:
    """Refuse a name that is none of the ``known`` ones, nor one that a formula has built in."""
    from formulaic.transforms import TRANSFORMS

    known = list(map(str, known))
    built_in = {*TRANSFORMS, "trend", *dir(builtins)} if role == "The formula" else set()
    for name in wanted:
        if str(name) not in known and name not in built_in:
            raise DataError(
                f"{role} names {name!r}, which is not in the data. {suggest(name, known)}"
            )


def select(dataset: Any, wanted: Iterable[object]) -> tuple[list[Hashable], list[Hashable]]:
    """Return the variables and dimensions among some names, and the dimensions that they span."""
    known = {str(name): name for name in [*dataset.variables, *dataset.dims]}
    used = [known[name] for name in dict.fromkeys(map(str, wanted)) if name in known]
    return used, list(dict.fromkeys(dim for name in used for dim in dataset[name].dims))


@dataclass(frozen=True, eq=False)
class Grid:
    """The dimensions that rows were spread over. The last one runs fastest."""

    indexes: tuple[pd.Index, ...]

    @classmethod
    def of(cls, data: Any, index: pd.Index) -> "Grid | None":
        """Return the grid behind the ``index`` that ``flatten`` gave, if its levels are one."""
        if not is_xarray(data) or not set(index.names) <= set(data.dims):
            return None
        return cls(tuple(data.get_index(dim).rename(dim) for dim in index.names))

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return tuple(map(len, self.indexes))

    def avoiding(self, taken: Iterable[object]) -> "Grid":
        """Return the grid with an underscore after each name that is ``taken``."""
        taken = set(taken)
        return Grid(tuple(i.rename(f"{i.name}_") if i.name in taken else i for i in self.indexes))

    def spread(self, values: np.ndarray, rows: Ints, fill: Any = np.nan) -> Any:
        """Return a DataArray with ``values`` at some rows, and ``fill`` at the others."""
        import xarray as xr

        full = np.empty(math.prod(self.shape), values.dtype)
        if len(rows) < len(full):
            full = np.full(len(full), fill, np.result_type(values, fill))
        full[rows] = values
        return xr.DataArray(full.reshape(self.shape), list(self.indexes))


def flatten(dataset: Any, used: list[Hashable], dims: list[Hashable]) -> pd.DataFrame:
    """Return the ``used`` variables, broadcast over ``dims``, with those as the index."""
    if not dims:
        raise DataError("The variables that the call uses have no dimension, so there are no rows.")
    sizes = {dim: dataset.sizes[dim] for dim in dims}
    if math.prod(sizes.values()) > MAX_ROWS:
        shape = " by ".join(f"{size:,} {dim}" for dim, size in sizes.items())
        raise DataError(
            f"{shape} is more than the {MAX_ROWS:,} rows that one fit takes. Select a part, or "
            "fit each series on its own with segreg.fit_many."
        )
    index = product([dataset.get_index(dim) for dim in dims], dims)
    columns = {}
    for name in used:
        if name in dims or name in index.names:
            continue
        variable = dataset.variables[name]
        if isinstance(variable.dtype, np.dtype):
            columns[name] = variable.compute().set_dims(sizes).to_numpy().ravel()
        else:  # categories, periods and time zones have one dimension, and pandas keeps their type
            places = type(variable.to_base_variable())(variable.dims, np.arange(variable.size))
            values = pd.Series(variable.data).array
            columns[name] = values.take(places.set_dims(sizes).to_numpy().ravel())
    return pd.DataFrame(columns, unnamed(index, used), copy=False)


def unnamed(index: pd.Index, used: list[Hashable]) -> pd.Index:
    """Take away a name that xarray made up, so that row numbers do not pass for an order."""
    made_up = index.nlevels == 1 and index.name in _PLACEHOLDERS and index.name not in used
    return index.rename(None) if made_up else index


def product(indexes: list[pd.Index], names: list[Hashable]) -> pd.Index:
    """Return every combination of some labels. A MultiIndex keeps its levels."""
    parts = [
        index if isinstance(index, pd.MultiIndex) else index.rename(name)
        for index, name in zip(indexes, names, strict=True)
    ]
    if len(parts) == 1:
        return parts[0]
    places = np.indices([len(part) for part in parts], np.int32).reshape(len(parts), -1)
    levels, codes, labels = [], [], []
    for part, place in zip(parts, places, strict=True):
        nested = part if isinstance(part, pd.MultiIndex) else pd.MultiIndex.from_arrays([part])
        levels += nested.levels
        codes += [each[place] for each in nested.codes]
        labels += nested.names
    return pd.MultiIndex(levels, codes, names=labels, verify_integrity=False)
