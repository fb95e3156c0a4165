"""The dimensions that a user's linopy variables have over the rows of the data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import linopy
import numpy as np
import pandas as pd
import xarray as xr

from segreg.data.dataset import Grid
from segreg.kernels.arrays import Ints
from segreg.milp.writer import Expression

_RESERVED = (
    *("regime", "term", "labels", "coeffs", "vars", "sign", "rhs", "scaling", "const"),
    *("lower", "upper", "solution", "dual"),
)
_OBS = "obs"
_LEVELS = "segreg_levels"


def row_index(index: pd.Index) -> pd.Index:
    """Return row labels as a linopy dimension: flat, and called ``obs`` if they have no name."""
    usable = isinstance(index.name, str) and index.name not in _RESERVED and index.nlevels == 1
    return index.to_flat_index().rename(index.name if usable else _OBS)


class Levelled(linopy.Variable):  # type: ignore[misc]
    """A variable over the tuples of a MultiIndex, which linopy itself refuses as a dimension."""

    __slots__ = ()

    def sel(
        self,
        indexers: Mapping[Hashable, Any] | None = None,
        method: str | None = None,
        tolerance: Any = None,
        drop: bool = False,
        **named: Any,
    ) -> Expression:
        """Select by dimension or by level. The last level left becomes the dimension."""
        wanted: dict[Any, Any] = {**(indexers or {}), **named}
        names = self.attrs[_LEVELS] if _OBS in self.dims else ()
        by_level = {name: wanted.pop(name) for name in names if name in wanted.keys() - self.dims}
        if not by_level:
            return super().sel(wanted, method, tolerance, drop)
        index = pd.MultiIndex.from_tuples(self.indexes[_OBS], names=names)
        chosen, spent = np.ones(len(index), bool), []
        for name, label in by_level.items():
            level = names.index(name)
            codes = xr.DataArray(np.arange(index.levshape[level]), {name: index.levels[level]})
            codes = codes.sel({name: label}, method=method, tolerance=tolerance)
            chosen &= np.isin(index.codes[level], codes)
            spent += [name] * (codes.ndim == 0)
        if not chosen.any():
            raise KeyError(f"No fitted row has {by_level}.")
        data = self.data.isel({_OBS: chosen})
        if len(spent) < len(names):
            left = index[chosen].droplevel(spent)
            rows = row_index(left)
            data = data.drop_vars(_OBS).rename({_OBS: rows.name}).assign_coords({rows.name: rows})
            data = data.assign_attrs({_LEVELS: tuple(left.names) if left.nlevels > 1 else ()})
        elif chosen.sum() == 1:
            data = data.isel({_OBS: 0}, drop=True)
        return Levelled(data, self.model, self.name).sel(wanted, method, tolerance, drop)


@dataclass(frozen=True, eq=False)
class RowLabels:
    """Where each of a problem's rows lies in the user's dimensions.

    Attributes
    ----------
    grid
        The dimensions of a Dataset, or the one that a frame's fitted rows make.
    places
        Each row's position in the flattened grid. The other positions are masked.
    levels
        The names of a MultiIndex's levels.
    """

    grid: Grid
    places: Ints
    levels: tuple[Hashable, ...] = ()

    @classmethod
    def of(cls, index: pd.Index, grid: Grid | None, rows: Ints) -> "RowLabels":
        """Return the labels of some ``rows`` of an index."""
        if grid is not None:
            return cls(grid.avoiding(_RESERVED), rows)
        levels = tuple(index.names) if index.nlevels > 1 else ()
        kept = Grid((row_index(index.take(np.sort(rows))),))
        return cls(kept, np.argsort(np.argsort(rows)), levels)

    def add_variables(
        self, model: linopy.Model, name: str, more: list[pd.Index], **options: Any
    ) -> Expression:
        """Add a variable for each row, and each label of ``more`` dimensions."""
        there = self.grid.spread(np.ones(len(self.places), bool), self.places, False)
        mask = None if there.all() else there
        coords = [*self.grid.indexes, *more]
        variable = model.add_variables(coords=coords, name=name, mask=mask, **options)
        if self.levels:
            variable = Levelled(variable.data.assign_attrs({_LEVELS: self.levels}), model, name)
            model.variables.add(variable)
        return variable

    def in_order(self, variable: Expression, dim: str) -> Expression:
        """Return such a variable along one dimension, with the rows in the problem's order."""
        positions = np.unravel_index(self.places, self.grid.shape)
        picks = {
            index.name: xr.Variable(dim, each)
            for index, each in zip(self.grid.indexes, positions, strict=True)
        }
        data = variable.data.drop_vars(list(picks)).isel(picks).transpose(dim, ...)
        # linopy orders a variable's dimensions as its Dataset first met them.
        arrays = {name: each.variable for name, each in data.items()}
        coords = {dim: np.arange(len(self.places)), **data.indexes}
        return linopy.Variable(
            xr.Dataset(arrays, coords, data.attrs), variable.model, variable.name
        )
