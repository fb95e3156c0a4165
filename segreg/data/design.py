"""The numeric design of a call: ordered, complete, scaled, and tied to the user's labels."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from segreg.data.axis import Axis, read_axis, read_panel_axis
from segreg.data.clock import date_columns, entities, read_clock
from segreg.data.columns import read_numbers
from segreg.data.dataset import Grid
from segreg.data.encoder import Encoder, learn
from segreg.data.formula import Formula, read_formula, take_out_entity
from segreg.data.groups import Groups, read_groups
from segreg.data.scaling import Scaling
from segreg.data.table import lookup, row_label
from segreg.errors import DataError, OptionError
from segreg.kernels.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Design:
    """The rows that are fitted, in the order of ``axis`` and in inner units.

    Attributes
    ----------
    index, rows
        The input's index, and each row's position in it.
    times
        Each row's rank in time; rows of one date share it.
    timed
        False if the order of time is unknown, and ``times`` only follow the input.
    deviation
        What residuals are divided by in the loss: 1, or the response's standard deviation.
    groups
        Each row's group, if the user named any.
    grid
        The dimensions of the input, if it was a Dataset.
    weight_scale
        The largest of the user's weights, which the inner ones are divided by.
    """

    x: Floats
    y: Floats
    weights: Floats
    weight_scale: float
    deviation: float
    weights_name: str | None
    scaling: Scaling
    encoder: Encoder
    axis: Axis
    index: pd.Index
    rows: Ints
    times: Ints
    timed: bool
    groups: Groups | None
    grid: Grid | None = None

    @cached_property
    def input_order(self) -> Ints:
        """The order that puts the fitted rows as they were in the input."""
        return np.argsort(self.rows)

    @property
    def resolution(self) -> float:
        """The size of an inner residual that rounding alone can cause, in the data or a fit."""
        return self.scaling.resolution + 2 * float(np.finfo(float).eps) * len(self.y) ** 0.5

    @property
    def counts_dates(self) -> bool:
        """Whether the rows are a panel whose regimes follow time, so that sizes are in dates."""
        panel = self.groups is not None and self.timed
        return panel and np.array_equal(self.times, self.axis.ranks())

    @property
    def length(self) -> float:
        """The size of an inner distance of 1, in the units of the loss."""
        return self.scaling.y_scale / self.deviation

    @property
    def coordinates(self) -> pd.Index:
        """The names of the entries of a hyperplane: the terms, and then the response."""
        return pd.Index([*self.encoder.terms, self.encoder.response], name="term")

    @property
    def plane_matrix(self) -> Floats:
        """The matrix that takes a hyperplane on inner ``[x, y]`` to one on the user's."""
        scaling = self.scaling
        shift = np.outer(np.append(scaling.constant, 0), [*scaling.x_origin, scaling.y_origin])
        return (np.eye(len(shift)) - shift) * self.length / [*scaling.x_scale, scaling.y_scale]

    def outer_loss(self, value: float, power: float) -> float:
        """Return an inner objective in the user's units."""
        return float(value * np.float64(self.length) ** power * self.weight_scale)

    def standardized(self) -> "Design":
        """Return the design whose losses are on z-scores. Vertical fits stay as they are."""
        if self.y.std() <= self.resolution:
            raise DataError(f"{self.encoder.response} is constant, so it cannot be standardized.")
        return replace(self, deviation=float(self.y.std()) * self.scaling.y_scale)

    def read_x(self, frame: pd.DataFrame) -> Floats:
        """Return the inner regressors of new rows, with NaN in the rows that lack a value."""
        x = np.full((len(frame), self.x.shape[1]), np.nan)
        if len(frame):
            encoded = self.encoder.encode(frame)
            x[encoded.rows] = self.scaling.inner_x(encoded.x)
        return x

    def series(self, values: np.ndarray, name: str) -> pd.Series:
        """Return one value per fitted row, under the input's labels and in its order."""
        spread, fitted = np.empty(len(self.index), values.dtype), np.zeros(len(self.index), bool)
        spread[self.rows], fitted[self.rows] = values, True
        index = self.index if fitted.all() else self.index[fitted]
        return pd.Series(spread[fitted], index=index, name=name, copy=False)


def build_design(
    frame: pd.DataFrame,
    text: object,
    along: object,
    weights: object,
    group: object,
    *,
    ordered: bool,
) -> Design:
    """Evaluate a formula in time order, drop incomplete rows, and sort the rest by the axis.

    Unless the regimes are ``ordered``, an index whose order is unclear is no error.
    """
    if len(frame) == 0:
        raise DataError("The data has 0 rows.")
    groups = None if group is None else read_groups(frame, group)
    entity = () if groups is None else groups.source
    if entity and along is None:
        axis = read_panel_axis(frame, entity, strict=ordered)
    else:
        axis = read_axis(frame, along, strict=ordered)
    if entity and ordered:
        _check_panel(frame, axis, entity)
    usable = np.asarray(axis.values.notna())
    row_weights = read_weights(frame, weights)
    usable = usable & ~np.isnan(row_weights)
    taken = (*axis.source, weights, *entity)
    usable = usable if groups is None else usable & (groups.codes >= 0)
    spare = [str(name) for name in frame.columns if name not in taken]
    formula = read_formula(text, spare)
    if entity and ordered:
        numeric = [name for name in entity if is_numeric_dtype(lookup(frame, name, "group"))]
        formula = take_out_entity(formula, set(map(str, entity)), set(map(str, numeric)))
    clock = read_clock(frame, axis, formula.regressors, entity)
    rows, owners = _in_time(frame, clock, groups, formula, ordered=ordered)
    encoder, encoded = learn(frame, formula, clock, rows, usable, owners)
    x, y, rows = encoded.x, encoded.y, encoded.rows
    if len(rows) == 0 or not row_weights[rows].any():
        raise DataError(f"None of the {len(frame)} rows has all its values and a positive weight.")

    keys = axis.keys[rows]
    if not (keys[1:] > keys[:-1]).all():
        order = _sorting(keys, x, y, groups.codes[rows] if groups is not None and ordered else None)
        x, y, rows = x[order], y[order], rows[order]
    scaling = Scaling.of(x, y, encoder.groups())
    scales = [*scaling.x_scale, scaling.y_scale]
    for name, scale in zip([*encoder.terms, encoder.response], scales, strict=True):
        if not 1e-70 < scale < 1e70:  # variances would leave the range of floats
            raise DataError(f"{name} varies by {scale:.0e}, outside 1e-70 to 1e70. Rescale it.")
    weight_scale = float(row_weights[rows].max())
    return Design(
        x=scaling.inner_x(x),
        y=scaling.inner_y(y),
        weights=row_weights[rows] / weight_scale,
        weight_scale=weight_scale,
        deviation=1.0,
        weights_name=None if weights is None else str(weights),
        scaling=scaling,
        encoder=encoder,
        axis=axis.take(rows),
        index=frame.index,
        rows=rows,
        times=np.argsort(np.argsort(rows)) if clock is None else clock.take(rows).ranks(),
        timed=clock is not None,
        groups=None if groups is None else groups.take(rows),
    )


def _in_time(
    frame: pd.DataFrame,
    clock: Axis | None,
    groups: Groups | None,
    formula: Formula,
    *,
    ordered: bool,
) -> tuple[Ints, pd.Index | None]:
    """Return the dated rows in time order and, where lags need it, whose past each row is."""
    if clock is None:
        return np.arange(len(frame)), None
    rows = np.flatnonzero(clock.values.notna())
    rows = rows[np.argsort(clock.keys[rows], kind="stable")]
    if not formula.looks_back:
        return rows, None
    owners = entities(frame, clock)
    if groups is not None and _names_entities(owners, clock, rows, ordered=ordered):
        return rows[groups.codes[rows] >= 0], _with_groups(frame, owners, groups.source)
    return rows, owners


def _sorting(keys: np.ndarray, x: Floats, y: Floats, owners: Ints | None) -> Ints:
    """Return the order by key. Ties follow their owner and content, not the input's order."""
    whose = [] if owners is None else [owners]
    order = np.lexsort((*whose, keys))
    tied = np.diff(keys[order]) == 0
    if owners is not None:
        tied &= np.diff(owners[order]) == 0
    if not tied.any():
        return order
    return np.lexsort((x @ np.sqrt(np.arange(2.0, x.shape[1] + 2)), y, *whose, keys))


def _check_panel(frame: pd.DataFrame, axis: Axis, entity: tuple[Hashable, ...]) -> None:
    """Refuse groups that have no dates in common."""
    if axis.given or set(axis.source) & set(entity):
        example = next((name for name in date_columns(frame) if name not in entity), "date")
        raise OptionError(
            "Groups share the dates of their breaks, but nothing else than the group orders the "
            f"rows. Name the dates, as in along={example!r}, or pass structure='clusters' to "
            "sort whole groups into regimes."
        )


def _names_entities(levels: pd.Index | None, clock: Axis, rows: Ints, *, ordered: bool) -> bool:
    """Return whether lags stay within a group. Hours of the day only cut up one series."""
    if levels is None:
        return ordered or clock.given or not clock.values[rows].is_unique
    return bool(
        pd.MultiIndex.from_arrays([pd.factorize(levels)[0], clock.keys])[rows].has_duplicates
    )


def _with_groups(
    frame: pd.DataFrame, levels: pd.Index | None, entity: tuple[Hashable, ...]
) -> pd.Index:
    known = [] if levels is None else [levels.get_level_values(i) for i in range(levels.nlevels)]
    named = [lookup(frame, name, "group").rename(name) for name in entity]
    return pd.MultiIndex.from_arrays([*(each for each in known if each.name not in entity), *named])


def read_weights(frame: pd.DataFrame, name: object) -> Floats:
    """Return each row's weight: NaN where it is missing, and 1 if no column is named."""
    if name is None:
        return np.ones(len(frame))
    if not isinstance(name, Hashable):
        raise OptionError("weights= takes the name of a column, not its values.")
    weights = read_numbers(lookup(frame, name, "weights"), str(name), frame.index).astype(float)
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise DataError(
            f"Column {name!r} is {weights[row]:g} at row {row_label(frame.index, row)}, "
            "but weights cannot be negative."
        )
    return weights
