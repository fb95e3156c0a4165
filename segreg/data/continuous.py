"""The axis of a continuous fit: the term that stands for it, and its knots in the user's terms."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from segreg.data.calendar import elapsed
from segreg.data.dates import is_time
from segreg.data.design import Design, build_design
from segreg.data.encoder import TREND
from segreg.data.segments import MinSize, check_capacity, default_rows, free_segments, read_min_size
from segreg.errors import DataError, FormulaError, OptionError
from segreg.kernels.arrays import Floats
from segreg.problem.continuous import Continuous
from segreg.problem.structures import Segments

_SAME = 1e-12  # inner values that are closer differ only by rounding


def with_axis_term(design: Design, frame: pd.DataFrame, along: object, weights: object) -> Design:
    """Return a design that has the axis among its terms, adding it to the formula if need be.

    Without ``along`` or a telling index, the formula's only regressor is the axis.
    """
    formula, terms = design.encoder.formula, design.encoder.terms
    if "Intercept" not in terms or not design.scaling.constant[terms.index("Intercept")]:
        raise FormulaError(
            f"A continuous fit needs an intercept, which {formula.text!r} lacks. For a curve "
            "through the origin, keep it and pass coef_bounds={'Intercept[0]': (0, 0)}."
        )
    if design.axis.given and design.encoder.origin is None and len(terms) > 1:
        plain = [term for term in terms if term in design.encoder.columns]
        if len(terms) > 2 or not plain:
            raise OptionError(
                "It is not clear what the fit is continuous in, as the index holds no dates. Name "
                f"the column, as in along={next(iter(plain), 'x')!r}, or add `{TREND}` to the "
                "formula to follow the rows as given."
            )
        along = plain[0]
        design = build_design(frame, formula.text, along, weights, None, ordered=True)
    axis = design.axis
    if getattr(axis.labels.dtype, "ordered", False) and not is_time(axis.values):
        raise DataError(
            f"{axis.name} holds ranked categories, between which a slope means nothing. "
            "Convert it to numbers, or use structure='segments'."
        )
    if not np.ptp(axis.keys):
        raise DataError(f"{axis.name} has only one value, so a fit cannot have a slope in it.")
    if _axis_column(design) is not None:
        return design
    numeric = not is_time(axis.values)
    if TREND in frame.columns and not (numeric and axis.source):
        raise FormulaError(
            f"A continuous fit along {axis.name} needs the built-in `{TREND}`, which the column of "
            "that name hides. Rename the column."
        )
    if not (numeric and axis.name in formula.regressors):
        name = axis.name if axis.name.isidentifier() else f"`{axis.name}`"
        text = f"{formula.text} + {name if numeric and axis.source else TREND}"
        design = build_design(frame, text, along, weights, None, ordered=True)
        if _axis_column(design) is not None:
            return design
    raise FormulaError(
        f"A continuous fit bends a straight line in {axis.name}, but no term of {formula.text!r} "
        f"is one. Add {axis.name} itself, or to bend in a function of it, such as its log, compute "
        "that column and name it in along=."
    )


def _axis_column(design: Design) -> int | None:
    """Return the first column of x that rises in step with the axis."""
    values, scaling = design.axis.values, design.scaling
    passed = elapsed(values, values[:1])
    passed = passed / passed[-1]
    for column, each in enumerate(design.x.T):
        rounding = 1e-9 + 1e-15 * abs(scaling.x_origin[column]) / scaling.x_scale[column]
        rise = each[-1] - each[0]
        if rise > 0.5 and np.abs(each - each[0] - rise * passed).max() <= rounding:
            return column
    return None


@dataclass(frozen=True, eq=False)
class Ruler:
    """Converts between the inner axis, the column ``slope`` of x, and the user's."""

    design: Design
    slope: int

    def in_term(self, places: Floats) -> Floats:
        """Return places as values of the axis's term."""
        scaling = self.design.scaling
        return places * scaling.x_scale[self.slope] + scaling.x_origin[self.slope]

    def outer(self, places: Floats) -> pd.Index:
        """Return places in the axis's type. A period is the first that is not before its place."""
        values, axis = self.design.axis.values, self.design.x[:, self.slope]
        rows = axis.searchsorted(places).clip(max=len(axis) - 1)  # so that rows' own are exact
        anchors, offsets = values.take(rows), (places - axis[rows]) * self._unit
        if isinstance(values, pd.PeriodIndex):
            ordinals = anchors.asi8 + np.ceil(offsets - 1e-9).astype(np.int64)
            found = pd.PeriodIndex.from_ordinals(ordinals, freq=values.freq)
        elif is_time(values):
            unit = "ns" if values.unit == "ns" else "us"
            ticks = offsets * (pd.Timedelta(days=1) / pd.Timedelta(1, unit))
            found = anchors + pd.TimedeltaIndex(ticks.round().astype(f"timedelta64[{unit}]"))
        else:
            found = pd.Index(anchors.to_numpy(float) + offsets)
        return found.rename(self.design.axis.labels.name)

    def inner(self, labels: pd.Index, name: str) -> Floats:
        """Return the places of the user's labels."""
        axis, places = self.design.axis, self.design.x[:, self.slope]
        values = axis.place(labels, name)
        if values.hasnans:
            raise OptionError(f"{name} holds a missing value.")
        passed, fitted = elapsed(values, axis.values[:1]), elapsed(axis.values, axis.values[:1])
        rows = fitted.searchsorted(passed).clip(max=len(fitted) - 1)
        return places[rows] + (passed - fitted[rows]) / self._unit

    @property
    def _unit(self) -> float:
        values, axis = self.design.axis.values, self.design.x[:, self.slope]
        return float(elapsed(values[-1:], values[:1])[0] / (axis[-1] - axis[0]))


def read_continuous(
    design: Design, k: int | str, min_size: object, knots: Any
) -> tuple[Continuous, MinSize, int | str]:
    """Return the structure of a design that has its axis among its terms, and ``k``."""
    intercept, slope = design.encoder.terms.index("Intercept"), _axis_column(design)
    if slope is None:
        raise TypeError("The axis of this design is not one of its terms.")
    axis, rows = np.maximum.accumulate(design.x[:, slope]), np.flatnonzero(design.weights)
    new = np.diff(axis[rows], prepend=-np.inf) > _SAME
    lines = replace(
        design,
        x=design.x[rows][:, [intercept, slope]],
        weights=design.weights[rows],
        axis=design.axis.take(rows[new][new.cumsum() - 1]),
    )
    size = read_min_size(min_size, lines, default_rows(len(rows), 2) if knots is None else 2)
    free = free_segments(lines, size)
    reach = np.maximum(free.reach, np.arange(free.units + 1) + 2)
    structure = Continuous(intercept, slope, axis, rows, Segments(free.cuts, reach))
    if knots is None:
        check_capacity(structure.segments, 1 if isinstance(k, str) else k, size, 2)
        return structure, size, k
    labels = pd.Index(list(knots) if is_list_like(knots) else [knots])
    given = np.sort(Ruler(design, slope).inner(labels, "breaks")) if len(labels) else np.zeros(0)
    if structure.labels(given) is None:
        ends = design.axis.labels[[0, -1]].to_flat_index()
        raise OptionError(
            f"breaks={labels.tolist()} must leave each regime at least {size} and two distinct "
            f"values of {design.axis.name}, which runs from {ends[0]} to {ends[1]}. Move or drop "
            "a knot."
        )
    if k not in ("auto", len(given) + 1):
        raise OptionError(
            f"k={k!r} does not go with breaks, which make {len(given) + 1} regimes. Leave k out."
        )
    return replace(structure, given=given), size, len(given) + 1
