"""Reading ``by``: the series in a frame or a Dataset, and chunks of them to hand to workers."""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from segreg.data.clock import date_columns
from segreg.data.dataset import as_dataset, flatten, is_xarray, product, unnamed
from segreg.data.formula import read_formula
from segreg.data.groups import read_groups
from segreg.data.reading import listed, needed, used_names
from segreg.data.table import lookup, names, read_frame
from segreg.errors import DataError, OptionError
from segreg.kernels.arrays import Ints

_CHUNK_CELLS = 1_000_000  # dask warns of tasks that carry over 10 MB
_BLOCK_ROWS = 4_000_000  # the most of a lazy Dataset that one job loads


def _ranges(starts: Ints, sizes: Ints) -> Ints:
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def _spread(total: int, count: int) -> list[int]:
    return np.unique(np.linspace(0, total - 1, count).astype(int)).tolist()


@dataclass(frozen=True, eq=False)
class Chunk:
    """Series one after the other: series ``s`` is the rows ``edges[s]:edges[s + 1]``."""

    frame: pd.DataFrame
    edges: Ints

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def owners(self) -> Ints:
        """Each row's series."""
        return np.repeat(np.arange(len(self)), np.diff(self.edges))

    @property
    def positions(self) -> Ints:
        """Each row's position in its series."""
        return np.arange(len(self.frame)) - self.edges[self.owners]

    def series(self, number: int) -> pd.DataFrame:
        """Return the rows of one series."""
        return self.frame.iloc[self.edges[number] : self.edges[number + 1]]

    def take(self, members: Ints) -> "Chunk":
        """Return some of the series, whose numbers must be sorted."""
        if len(members) == len(self):
            return self
        sizes = np.diff(self.edges)[members]
        rows = _ranges(self.edges[members], sizes)
        return Chunk(self.frame.take(rows), np.append(0, sizes.cumsum()))

    def chunks(self) -> Iterator["Chunk"]:
        """Yield itself, as a block yields its chunks."""
        yield self


@dataclass(frozen=True, eq=False)
class Block:
    """A part of a Dataset, whose series lie along ``by`` and have their rows along ``core``."""

    dataset: Any
    used: list[Hashable]
    by: list[Hashable]
    core: list[Hashable]

    def chunks(self) -> Iterator[Chunk]:
        """Yield the series in the order of ``by``. The Dataset must have been loaded."""
        frame = flatten(self.dataset, self.used, [*self.by, *self.core])
        length = math.prod(self.dataset.sizes[dim] for dim in self.core)
        rows = max(_CHUNK_CELLS // (frame.shape[1] + 1) // length, 1) * length
        for first in range(0, len(frame), rows):
            part = _without_levels(frame.iloc[first : first + rows], self.by, self.used)
            part = part.set_axis(unnamed(part.index, self.used))
            yield Chunk(part, np.arange(0, len(part) + 1, length))


@dataclass(frozen=True, eq=False)
class FrameSeries:
    """The series of a frame, in the order of their sorted ``keys``.

    Attributes
    ----------
    starts, sizes
        Series ``s`` is the ``sizes[s]`` rows from ``starts[s]`` on, among the rows in ``order``.
    dropped
        The number of rows that lack a key.
    """

    keys: pd.Index
    frame: pd.DataFrame
    order: Ints | None
    starts: Ints
    sizes: Ints
    dropped: int
    is_lazy = False

    @property
    def dimensions(self) -> list[pd.Index]:
        """The labels of each part of the keys."""
        keys = self.keys
        return [keys] if keys.nlevels == 1 else list(keys.remove_unused_levels().levels)

    def series(self, number: int) -> pd.DataFrame:
        """Return the data of one series."""
        return self._chunk(np.array([number])).frame

    def examples(self) -> Iterator[pd.DataFrame]:
        """Yield the series with the most complete rows, and then a few from all over."""
        fullest = int(self.sizes.argmax())
        if self.series(fullest).isna().any(axis=None):
            whole = self.frame.notna().all(axis=1).to_numpy()
            totals = np.append(0, (whole if self.order is None else whole[self.order]).cumsum())
            fullest = int((totals[self.starts + self.sizes] - totals[self.starts]).argmax())
        return map(self.series, dict.fromkeys([fullest, *_spread(len(self.keys), 12)]))

    def parts(self, count: int) -> Iterator[tuple[Ints, Chunk]]:
        """Yield chunks of at most ``count`` series, with the numbers of those."""
        numbers = np.arange(len(self.keys))
        cells = (self.sizes.cumsum() - 1) * (self.frame.shape[1] + 1)
        changes = np.diff(numbers // count) | np.diff(cells // _CHUNK_CELLS)
        for members in np.split(numbers, np.flatnonzero(changes) + 1):
            yield members, self._chunk(members)

    def _chunk(self, members: Ints) -> Chunk:
        rows = _ranges(self.starts[members], self.sizes[members])
        frame = self.frame.take(rows if self.order is None else self.order[rows])
        return Chunk(frame, np.append(0, self.sizes[members].cumsum()))


@dataclass(frozen=True, eq=False)
class CubeSeries:
    """The series of a Dataset, in the order of their sorted ``keys``.

    Attributes
    ----------
    measured
        The variables that serve only as numbers, and not as categories, an order or groups.
    dropped
        The number of rows that lack a key.
    """

    block: Block
    measured: set[str]
    dropped: int

    @property
    def is_lazy(self) -> bool:
        """Whether dask backs the data."""
        return bool(self._stored)

    @property
    def dimensions(self) -> list[pd.Index]:
        """The labels of each part of the keys."""
        return [self.block.dataset.get_index(dim).rename(dim) for dim in self.block.by]

    @cached_property
    def keys(self) -> pd.Index:
        """Each series' labels."""
        labels = [each[order] for each, order in zip(self.dimensions, self._orders, strict=True)]
        return product(labels, self.block.by)

    def series(self, number: int) -> Any:
        """Return the data of one series."""
        return self._select(number).compute()

    def examples(self) -> Iterator[Any]:
        """Yield a series with made-up numbers, which reads no chunk, and then a few real ones."""
        series, rng = self._select(0), np.random.default_rng(0)
        made_up = {
            name: (each.dims, rng.uniform(0.5, 1, each.shape))
            for name, each in series.data_vars.items()
            if str(name) in self.measured and each.dtype.kind in "iuf"
        }
        yield series.assign(made_up)
        yield from map(self.series, _spread(len(self.keys), 3 if self.is_lazy else 12))

    def parts(self, count: int) -> Iterator[tuple[Ints, Block]]:
        """Yield blocks of at most ``count`` series, with the numbers of those."""
        dataset, by = self.block.dataset, self.block.by
        shape = [dataset.sizes[dim] for dim in by]
        length = math.prod(dataset.sizes[dim] for dim in self.block.core)
        # A block stays within one stored chunk, which is then read as seldom as can be.
        stored = self._stored
        rows = _BLOCK_ROWS if stored else _CHUNK_CELLS // (len(self.block.used) + 1)
        room = max(min(count, rows // length), 1)
        spans: list[list[slice]] = []
        for dim, size in reversed(list(zip(by, shape, strict=True))):
            ends = np.cumsum([0, *stored.get(dim, [size])]).tolist()
            cuts = [cut for a, b in itertools.pairwise(ends) for cut in range(a, b, room)]
            spans.insert(0, [slice(a, b) for a, b in itertools.pairwise([*cuts, size])])
            room = max(room // max(span.stop - span.start for span in spans[0]), 1)
        ranks = np.ix_(*map(np.argsort, self._orders))
        numbers = np.arange(math.prod(shape)).reshape(shape)[ranks]
        for slices in itertools.product(*spans):
            part = dataset.isel(dict(zip(by, slices, strict=True)))
            yield numbers[slices].ravel(), replace(self.block, dataset=part)

    @cached_property
    def _orders(self) -> list[Ints]:
        """The positions of each dimension's labels, from the lowest."""
        return [pd.Categorical(labels).codes.argsort() for labels in self.dimensions]

    @property
    def _stored(self) -> dict[Hashable, tuple[int, ...]]:
        """The chunks of each dimension, in the variable with the most dimensions."""
        variables = sorted(self.block.dataset.variables.values(), key=lambda each: each.ndim)
        return {dim: sizes for each in variables for dim, sizes in each.chunksizes.items()}

    def _select(self, number: int) -> Any:
        ranks = np.unravel_index(number, list(map(len, self._orders)))
        place = (order[rank] for order, rank in zip(self._orders, ranks, strict=True))
        return self.block.dataset.isel(dict(zip(self.block.by, place, strict=True)))


def read_series(
    data: Any, formula: object, by: object, named: Mapping[str, object]
) -> FrameSeries | CubeSeries:
    """Split the data by some columns, levels or dimensions.

    ``named`` holds the other arguments that name data.
    """
    if not (keys := listed("by", by)):
        raise OptionError("by= must name what tells the series apart, as in by='store'.")
    if twice := set(map(str, keys)) & set(map(str, listed("along", named["along"]))):
        raise OptionError(f"{min(twice)!r} is in both by and along. Take it out of by.")
    keys = list(dict.fromkeys(keys))
    if not is_xarray(data):
        return _split_frame(read_frame(data), formula, keys, named)
    dataset = as_dataset(data)
    stacked = {dim: i.names for dim in dataset.dims if (i := dataset.get_index(dim)).nlevels > 1}
    keys = [level for key in keys for level in stacked.get(key, [key])]
    _, dims = everything = needed(dataset, formula, {**named, "by": keys})
    if not (rows := math.prod(dataset.sizes[dim] for dim in dims)):
        raise DataError("The data has 0 rows.")
    plain = (dataset.get_index(key) for key in keys)
    if set(keys) < set(dims) and all(each.nlevels == 1 and each.is_unique for each in plain):
        bare = [dim for dim in keys if dim not in dataset.coords]
        dataset = dataset.assign_coords({dim: dataset.get_index(dim) for dim in bare})
        gaps = [dim for dim in keys if dataset.get_index(dim).hasnans]
        dataset = dataset.isel({dim: dataset.get_index(dim).notna() for dim in gaps})
        if (dropped := rows - math.prod(dataset.sizes[dim] for dim in dims)) == rows:
            raise DataError(f"by={by!r} is missing in every row.")
        used, core = needed(dataset.isel(dict.fromkeys(keys, 0)), formula, named)
        kept = dataset[[name for name in dataset.variables if name in [*used, *dims]]]
        spare = [name for name in kept.coords if name not in [*used, *kept.xindexes]]
        uses = read_formula(formula, map(str, dataset.data_vars)).uses
        labelling = [*listed("along", named["along"]), *listed("group", named["group"])]
        labelling += [use.name for use in uses if use.how != "value"]
        measured = {*(use.name for use in uses), str(named["weights"])} - set(map(str, labelling))
        return CubeSeries(Block(kept.drop_vars(spare), used, keys, core), measured, dropped)
    if any(dataset[name].chunks for name in everything[0]):
        raise OptionError(
            f"by={by!r} must name some of the dimensions {dims}, with distinct labels, for data "
            "that is fitted chunk by chunk. Otherwise call .compute() on the data first."
        )
    return _split_frame(flatten(dataset, *everything), formula, keys, named)


def _split_frame(
    frame: pd.DataFrame, formula: object, by: list[Hashable], named: Mapping[str, object]
) -> FrameSeries:
    columns = {str(name): lookup(frame, name, "by") for name in by}
    others = [name for name in frame.columns if str(name) not in columns]
    used = set(map(str, used_names(formula, named, others, names(frame))))
    if len(frame) == 0:
        raise DataError("The data has 0 rows.")
    # Keys are looked up once for each run of rows, of which a sorted table has few.
    heads = np.flatnonzero(np.append(True, np.any(list(map(_changes, columns.values())), axis=0)))
    runs = np.diff(heads, append=len(frame))
    groups = read_groups(pd.DataFrame(columns).take(heads), list(columns), "by")
    codes, keyed = groups.codes, groups.codes >= 0
    if not keyed.any():
        raise DataError(f"by={by!r} is missing in every row.")
    sizes = np.bincount(codes[keyed], runs[keyed]).astype(np.int64)
    ranked = np.argsort(codes, kind="stable")[len(codes) - keyed.sum() :]
    order, starts = None, heads[ranked]
    if len(ranked) > len(sizes):
        order, starts = _ranges(starts, runs[ranked]), sizes.cumsum() - sizes

    wanted = used | (set(date_columns(frame)) - columns.keys())
    rest = frame.iloc[:, [i for i, name in enumerate(frame.columns) if str(name) in wanted]]
    dropped = len(frame) - int(sizes.sum())
    return FrameSeries(
        groups.labels, _without_levels(rest, by, used), order, starts, sizes, dropped
    )


def _without_levels(frame: pd.DataFrame, by: list[Hashable], used: Iterable[Any]) -> pd.DataFrame:
    """Drop the index levels in ``by``. Those that the call also uses become columns."""
    keys, levels = set(map(str, by)), enumerate(frame.index.names)
    found = {str(name): i for i, name in levels if name is not None and str(name) in keys}
    if not found:
        return frame
    wanted = (found.keys() & set(map(str, used))) - set(map(str, frame.columns))
    columns = {name: lookup(frame, name, "by").array for name in wanted}
    return frame.reset_index(list(found.values()), drop=True).assign(**columns)


def _changes(column: pd.Series) -> Any:
    """Return where a value may differ from the one before it."""
    if column.dtype == object:
        return np.ones(len(column) - 1, bool)
    differs = column.array[1:] != column.array[:-1]
    return differs if isinstance(differs, np.ndarray) else differs.to_numpy(bool, na_value=True)
