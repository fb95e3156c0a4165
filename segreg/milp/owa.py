"""An ordered weighted average of any linopy expression."""

from collections.abc import Hashable

import linopy
import numpy as np
import xarray as xr

from segreg.errors import OptionError, suggest
from segreg.kernels.arrays import Floats
from segreg.milp.ordered import Term, check_size, ordered_terms, total
from segreg.milp.writer import Expression, Writer, extremes
from segreg.problem.losses import split_into_bands


def write_owa(
    model: linopy.Model, expression: Expression, weights: Floats, dim: Hashable, name: str
) -> Expression:
    """Add the rows of ``segreg.add_owa``, and return its variable."""
    if not isinstance(expression, linopy.Variable | linopy.LinearExpression):
        raise OptionError(f"add_owa takes a linear expression, not {type(expression).__name__}.")
    values = 1 * expression
    if dim not in values.coord_dims:
        raise OptionError(
            f"The expression has no dimension {dim!r}. {suggest(dim, values.coord_dims)}"
        )
    if len(weights) != values.sizes[dim]:
        raise OptionError(
            f"There are {len(weights)} weights, but {dim!r} has {values.sizes[dim]} entries."
        )
    if values.isnull().any():
        raise OptionError(
            "The expression has masked entries, which have no rank. Select the others."
        )
    outer = [values.data.get_index(each) for each in values.coord_dims if each != dim]
    bands, size = split_into_bands(weights - weights.min()), values.const.size
    dropping = sum(band.dropped > 0 for band in bands)
    check_size(
        size * len(bands) * (values.nterm + 2), size * dropping, "Use fewer distinct weights."
    )
    low, high = _span(model, values, dim) if dropping else (-np.inf, np.inf)
    writer, coords = Writer(model, f"{name}_"), [*outer, values.data.get_index(dim)]
    terms, constant = ordered_terms(
        writer, values, coords, bands, (low, high), lambda _, each: each
    )
    terms.append(Term(float(weights.min()), values, True))
    owa = model.add_variables(coords=outer, name=name)
    writer.require("definition", owa - total([w * each for w, each, _ in terms], outer) == constant)
    return owa


def _span(
    model: linopy.Model, values: Expression, dim: Hashable
) -> tuple[xr.DataArray, xr.DataArray]:
    """Return a bound below all values along ``dim``, and one above each."""
    if (limits := extremes(model, values)) is None:
        raise OptionError(
            "These weights fall somewhere, which needs binaries and so finite bounds on every "
            "variable in the expression. Give the variables bounds."
        )
    return limits[0].min([dim]), limits[1]
