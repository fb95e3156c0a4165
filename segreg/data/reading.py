"""The part of a user's data that a call reads."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from segreg.data.clock import date_columns
from segreg.data.dataset import as_dataset, check_names, flatten, is_xarray, select
from segreg.data.design import Design
from segreg.data.formula import read_formula
from segreg.data.table import read_frame
from segreg.errors import OptionError

if TYPE_CHECKING:
    import xarray as xr

Data: TypeAlias = "pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray"


def listed(argument: str, value: object) -> list[Hashable]:
    """Return the names in an argument that takes none, one or several."""
    names = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, Hashable) for name in names):
        raise OptionError(f"{argument}= takes a name in the data, not its values.")
    return names


def default_formula(data: Any, formula: Any) -> Any:
    """Return the formula, which for a Series or a DataArray defaults to a constant."""
    single = isinstance(data, pd.Series) or (is_xarray(data) and not hasattr(data, "data_vars"))
    if formula is not None or not single:
        return formula
    return f"`{'y' if data.name is None else data.name}` ~ 1"


def used_names(
    formula: object, named: Mapping[str, object], columns: Iterable[object], known: list[Any]
) -> list[Hashable]:
    """Return the names that a call reads, starting with the response.

    ``named`` holds the arguments that name data, and a formula's ``.`` stands for ``columns``.
    """
    others = {argument: listed(argument, value) for argument, value in named.items()}
    for argument, names in others.items():
        check_names(names, known, argument)
    taken = [name for names in others.values() for name in names]
    parsed = read_formula(formula, [str(name) for name in columns if name not in taken])
    check_names([use.name for use in parsed.uses], known, "The formula")
    return [*(use.name for use in parsed.uses), *taken]


def needed(
    dataset: Any, formula: object, named: Mapping[str, object]
) -> tuple[list[Hashable], list[Hashable]]:
    """Return the variables that a call reads, and the dimensions that make its rows."""
    known = [*dataset.variables, *dataset.dims]
    used, dims = select(dataset, used_names(formula, named, dataset.data_vars, known))
    # As in a frame, dates that the call does not name can still tell the order of time.
    spare = {
        name: pd.Series(dtype=variable.dtype if variable.dtype.kind in "MO" else float)
        for name, variable in dataset.variables.items()
        if variable.dims and set(variable.dims) <= set(dims) and name not in [*used, *dims]
    }
    dated = date_columns(pd.DataFrame(spare))
    swept_up = read_formula(formula, dated).regressors if dated else set()  # by a dot
    return [*used, *select(dataset, [name for name in dated if name not in swept_up])[0]], dims


def read_data(data: Any, formula: object, **named: object) -> pd.DataFrame:
    """Return the rows to fit. Of a Dataset, only what the formula and ``named`` use is read."""
    if not is_xarray(data):
        return read_frame(data)
    dataset = as_dataset(data)
    return flatten(dataset, *needed(dataset, formula, named))


def read_new(new: Any, design: Design, *, response: bool = False) -> pd.DataFrame:
    """Return new rows for a fit. Those of a Dataset also span the fit's own dimensions."""
    if not is_xarray(new):
        return read_frame(new)
    dataset, encoder = as_dataset(new), design.encoder
    past = encoder.formula.looks_back  # the response may be its own regressor
    wanted = [
        *design.index.names,
        *design.axis.source,
        *(() if encoder.clock is None else encoder.clock.source),
        *(use.name for use in encoder.formula.uses if response or past or use.term >= 0),
        *(() if design.groups is None else design.groups.source),
        design.weights_name,
    ]
    used, dims = select(dataset, [name for name in wanted if name is not None])
    return flatten(dataset, used, dims or list(dataset.dims))
