"""Putting a finished fit into a user's linopy model."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from segreg.data.table import row_label
from segreg.errors import DataError, OptionError
from segreg.kernels.arrays import Floats
from segreg.results.planes import Planes

if TYPE_CHECKING:
    import linopy
    import xarray as xr

    from segreg.milp.frozen import Turns

_STEP = 2.0**40  # a slope read off a long step loses no digits to the constant


class Frozen(Planes):
    """The part of a result that becomes an expression."""

    def to_linopy(
        self,
        m: "linopy.Model",
        inputs: Mapping[str, Any] | pd.DataFrame,
        regime: int | None = None,
        name: str | None = None,
    ) -> "linopy.Variable":
        """Return a variable of ``m`` that is tied to the value of ``predict``.

        Parameters
        ----------
        inputs
            For each column that the prediction needs: a number, a Series or DataArray, or a
            linopy variable or linear expression. They are broadcast by dimension name, and
            their coordinates label the rows. If the column that decides the regime is a
            variable, it needs finite bounds, and binaries are added to ``m``.
        regime
            Use this regime for all rows.
        name
            The variable's name, which also starts those of all else that is added.

        Examples
        --------
        >>> import linopy, segreg
        >>> from statsmodels.datasets import engel
        >>> res = segreg.fit(engel.load_pandas().data, "foodexp ~ income", k=1)
        >>> m = linopy.Model()
        >>> food = res.to_linopy(m, {"income": m.add_variables(400, 900, name="income")})
        >>> food.name, len(m.constraints)
        ('fit', 1)
        """
        import xarray as xr

        from segreg.milp import frozen
        from segreg.milp.writer import Writer, fresh_name

        name = fresh_name(m, name, "fit", "{}")
        decisions, frame, grid = _read_inputs(m, inputs)
        self._check_linear(set(decisions))

        def spread(values: Floats) -> xr.DataArray:
            return xr.DataArray(
                values.reshape(*grid.shape, -1), grid.coords, (*grid.dims, "_regime")
            )

        constant = self.predict_regimes(frame).to_numpy()
        slopes = {
            each: (self.predict_regimes(frame.assign(**{each: _STEP})).to_numpy() - constant)
            / _STEP
            for each in decisions
        }
        turns = None if regime is not None else self._turns(set(decisions))
        shares = np.ones_like(constant) if turns else self._routed(frame, regime)[2]
        unknown = (np.isnan(sum(slopes.values(), constant * shares)) & (shares != 0)).any(axis=1)
        if unknown.any():
            raise DataError(
                f"Row {row_label(frame.index, int(unknown.argmax()))} has no prediction: it lacks "
                "a value, or needs a coefficient that its regime does not identify."
            )
        values = frozen.Affine(spread(constant), {each: spread(s) for each, s in slopes.items()})
        decisions = {each: value + grid for each, value in decisions.items()}
        if turns is None:
            value = frozen.weighted(m, values, spread(shares), decisions)
        else:
            value = frozen.piecewise(Writer(m, f"{name}_"), values, turns, decisions)
        return frozen.define(m, name, value, self._row_factor)

    @property
    def _row_factor(self) -> float:
        """What makes the response's spread at least 1, and a typical slope at least 1e-4."""
        scaling = self._design.scaling
        return float(np.clip(max(1.0, 1e-4 * scaling.x_scale.max()) / scaling.y_scale, 1, 1e9))

    def _turns(self, decisions: set[str]) -> "Turns | None":
        """Return where the regime changes along a decision, if one decides it."""
        return None

    def _check_linear(self, decisions: set[str]) -> None:
        """Refuse a term that is not a decision times values that are known."""
        encoder = self._design.encoder
        for number, term in enumerate(encoder.formula.parsed.rhs):
            used = [
                u.name for u in encoder.formula.uses if u.term == number and u.name in decisions
            ]
            plain = [factor.expr for factor in term.factors if factor.expr in decisions]
            kinds = [encoder.history[each].dtype.kind for each in plain]
            if len(used) > 1 or used != plain or not set(kinds) <= set("biuf"):
                raise OptionError(
                    f"The term {term} is not linear in the variable {used[0]!r}. Give that input "
                    "numbers, or compute the term as a numeric column before the fit."
                )


def _read_inputs(m: "linopy.Model", inputs: Any) -> tuple[dict[str, Any], pd.DataFrame, Any]:
    """Return the decisions, the rows with those at 0, and zeros over all dimensions."""
    import linopy
    import xarray as xr

    if not isinstance(inputs, Mapping | pd.DataFrame):
        raise OptionError(f"inputs must be a dict by column name, not {type(inputs).__name__}.")
    decisions, places, cells = {}, {}, {}
    for column, value in inputs.items():
        if isinstance(value, linopy.Variable | linopy.LinearExpression):
            decisions[str(column)] = expression = 1 * value
            if expression.model is not m or expression.isnull().any():
                raise OptionError(f"inputs[{column!r}] is masked, or belongs to another model.")
            value = xr.zeros_like(expression.const)
        if not isinstance(value, xr.DataArray | pd.Series) and not pd.api.types.is_scalar(value):
            raise OptionError(
                f"inputs[{column!r}] is a {type(value).__name__}, which cannot be used. Give a "
                "number, a Series, a DataArray or a linear expression."
            )
        places[str(column)], cells[str(column)] = _split(value)
    taken = any("dim_0" in each.coord_dims for each in decisions.values())  # also if unnamed
    for column, value in inputs.items():
        if isinstance(value, pd.Series) and value.index.names == [None] and not taken:
            places[str(column)] = _on_named_dimension(places[str(column)], places.values())
    try:
        columns = xr.broadcast(*xr.align(*places.values(), join="exact"))
    except ValueError as error:
        raise DataError(
            f"The inputs must have the same labels on each dimension. {error}"
        ) from error
    grid = xr.zeros_like(columns[0], float) if columns else xr.DataArray(0.0)
    if grid.size == 0:
        raise DataError("The inputs have no rows. Give at least one label on each dimension.")
    indexes = [grid.get_index(dim) for dim in grid.dims] or [pd.RangeIndex(1)]
    index = indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes)
    table = {
        name: cells[name].array.take(each.to_numpy().ravel())
        for name, each in zip(places, columns, strict=True)
    }
    return decisions, pd.DataFrame(table, index), grid


def _split(value: Any) -> "tuple[xr.DataArray, pd.Series]":
    """Return an input's positions and its cells, whose dtype xarray could not broadcast."""
    import xarray as xr

    if isinstance(value, pd.Series):
        return xr.DataArray(pd.Series(np.arange(len(value)), value.index)), value
    if not isinstance(value, xr.DataArray):
        return xr.DataArray(0), pd.Series([value])
    places = value.reset_coords(drop=True).copy(data=np.arange(value.size).reshape(value.shape))
    return places, pd.Series(value.to_series().array if value.ndim else value.to_numpy().ravel())


def _on_named_dimension(unnamed: "xr.DataArray", others: "Iterable[xr.DataArray]") -> Any:
    """Put a Series with an unnamed index on the one dimension that has its labels, if any."""
    own = unnamed.dims[0]
    same = {
        dim
        for other in others
        for dim in other.dims
        if dim != own and other.get_index(dim).equals(unnamed.get_index(own))
    }
    return unnamed.rename({own: same.pop()}) if len(same) == 1 else unnamed
