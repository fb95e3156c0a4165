"""The result of many independent fits."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from segreg.data.dataset import Grid
from segreg.data.table import row_label
from segreg.errors import DataError
from segreg.inference.student import t_table
from segreg.kernels.arrays import Ints
from segreg.report.text import as_text
from segreg.results.base import Results
from segreg.results.records import SERIES, Records, join

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

_OWN_NAMES = (
    *("k", "nobs", "objective", "bound", "status", "regime", "start", "end", "loss", "break"),
    *("breaks", "term", "coef", "bse", "estimate", "std_error", "statistic", "pvalue", "lower"),
    *("upper", "spell"),
)
_MOST_PADDING = 10_000_000
_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class ManyResults(Mapping[Hashable, Results]):
    """The fits that ``segreg.fit_many`` made: a read-only mapping from each key to its result.

    A full result is built each time that it is looked up. The tables need none, except that
    ``tidy`` and ``to_xarray`` may have to run the bootstrap of clusters.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import grunfeld
    >>> df = grunfeld.load_pandas().data
    >>> many = segreg.fit_many(df, "invest ~ value", k=2, by="firm", along="year")
    >>> many
    <ManyResults: invest ~ value, by firm, 11 fitted>
    >>> many["IBM"].breaks.tolist() == many.breaks["IBM"].tolist()
    True
    """

    _formula: str
    _all_keys: pd.Index
    _dimensions: list[pd.Index]
    _records: list[Records]
    _failures: dict[int, BaseException]
    _build: Callable[[int], Results]
    _dropped: int

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping would build every result

    def __repr__(self) -> str:
        failed = f", {len(self._failures):,} in errors" * bool(self._failures)
        return f"<ManyResults: {self._formula}, by {self._by}, {len(self):,} fitted{failed}>"

    def __len__(self) -> int:
        return len(self._all_keys) - len(self._failures)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.fits.index)

    def __contains__(self, key: object) -> bool:
        try:
            return self._number(key) not in self._failures
        except KeyError:
            return False

    def __getitem__(self, key: Hashable) -> Results:
        """Return what ``segreg.fit`` gives for one series, or raise what it raised."""
        number = self._number(key)
        if number in self._failures:
            raise self._failures[number].with_traceback(None)
        return self._result(number)

    def _result(self, number: int) -> Results:
        result, fits = self._build(number), self._fits
        row = fits.iloc[fits[SERIES].searchsorted(number)]
        slack = 1e-6 * row["objective"] + result._outer(result._problem.floor)
        if result.nobs != row["nobs"] or abs(result.objective - row["objective"]) > slack:
            key = row_label(self._all_keys, number)
            raise DataError(f"The data of {key} has changed since it was fitted. Fit it again.")
        return result

    def get(self, key: Hashable, default: Any = None) -> Any:
        """Return one series' result, or ``default`` if it has none."""
        return default if key not in self else self[key]  # noqa: SIM401

    @property
    def errors(self) -> dict[Hashable, BaseException]:
        """What each series that has no fit raised, by key."""
        numbers = sorted(self._failures)
        return dict(zip(self._keys[numbers], map(self._failures.__getitem__, numbers), strict=True))

    @property
    def fits(self) -> pd.DataFrame:
        """Each series' ``k``, ``nobs``, ``objective``, ``bound`` and ``status``."""
        return self._keyed(self._fits)

    @property
    def regimes(self) -> pd.DataFrame:
        """The ``regimes`` of all fits, by key and regime, or spell if regimes recur."""
        return self._keyed(self._regimes, self._regimes.columns[1])

    @property
    def breaks(self) -> pd.Series:
        """The ``breaks`` of all fits, by key and number. A series with one regime has none."""
        return self._keyed(self._breaks, "break")["label"].rename("breaks")

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients, by key and regime, with a column for each term that any fit has."""
        table, (codes, terms) = self._coef, pd.factorize(self._coef["term"])
        new = (table[[SERIES, "regime"]].diff() != 0).any(axis=1).to_numpy()
        values = np.full((new.sum(), len(terms)), np.nan)
        values[new.cumsum() - 1, codes] = table["estimate"]
        return pd.DataFrame(values, self._keyed(table[new], "regime").index, terms.rename("term"))

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the ``tidy`` tables of all fits, after columns for the key."""
        table = self._inferred
        estimate, error, df = (table[name].to_numpy() for name in ("estimate", "std_error", "df"))
        names = self._keyed(table[[SERIES, "regime", "term"]]).reset_index()
        return names.assign(**t_table(estimate, error, df, alpha))

    def to_xarray(self) -> "xr.Dataset":
        """Return the fits over the dimensions of the keys, with NaN where a series has no value.

        Regimes, breaks and terms are padded to the most that any series has. Where there is no
        fit, ``k`` is 0 and ``status`` is empty.
        """
        import xarray as xr

        grid, (codes, terms) = Grid(tuple(self._dimensions)), pd.factorize(self._coef["term"])
        most, size, keys = int(self._fits["k"].max()), math.prod(grid.shape), self._keys
        if size - len(keys) > _MOST_PADDING:
            raise DataError(
                f"The {len(keys):,} keys would be padded to {size:,} combinations of {self._by}. "
                "Use tidy(), or join these into one column."
            )
        parts = [i.get_indexer(keys.get_level_values(j)) for j, i in enumerate(grid.indexes)]
        cells = np.ravel_multi_index(parts, grid.shape)
        coords = dict(zip(keys.names, grid.avoiding(_OWN_NAMES).indexes, strict=True))
        breaks = pd.RangeIndex(self._breaks["break"].to_numpy().max(initial=-1) + 1)
        inner = {"regime": pd.RangeIndex(most), "break": breaks, "term": terms}

        def spread(table: pd.DataFrame, name: str, *dims: str, fill: Any = None) -> Any:
            places = [codes if dim == "term" else table[dim] for dim in dims]
            rows = np.full((size, *(len(inner[dim]) for dim in dims)), -1)
            rows[(cells[table[SERIES]], *places)] = np.arange(len(table))
            column = table[name]
            values = column.to_numpy(None if isinstance(column.dtype, np.dtype) else object)
            padded = pd.api.extensions.take(values, rows.ravel(), allow_fill=True, fill_value=fill)
            return (*keys.names, *dims), padded.reshape(*grid.shape, *rows.shape[1:])

        fits, part = self._fits, self._regimes.columns[1]
        regimes = self._regimes.rename(
            columns={"regime": "spell_regime"} if part == "spell" else {}
        )
        inner[part] = pd.RangeIndex(regimes[part].max() + 1)
        variables = {
            "k": spread(fits, "k", fill=0),
            "status": spread(fits, "status", fill=""),
            **{name: spread(fits, name, fill=np.nan) for name in ("objective", "bound")},
            "coef": spread(self._coef, "estimate", "regime", "term", fill=np.nan),
            "bse": spread(self._inferred, "std_error", "regime", "term", fill=np.nan),
            **{
                str(name): spread(regimes, str(name), part, fill=np.nan)
                for name in regimes.columns.drop([SERIES, part])
            },
        }
        if "start" in regimes or len(breaks):
            variables["breaks"] = spread(self._breaks, "label", "break", fill=np.nan)
        else:
            del inner["break"]
        return xr.Dataset(
            variables, {**coords, **{dim: each.to_numpy() for dim, each in inner.items()}}
        )

    def summary(self) -> "Summary":
        """Return a statsmodels ``Summary``: the numbers of regimes, common breaks and errors."""
        from segreg.report.document import Document
        from segreg.report.section import Section
        from segreg.report.summary import table_section

        fits, errors = self._fits, self._failures
        facts = {
            "Formula": self._formula,
            "By": self._by,
            "Series fitted": f"{len(self):,} of {len(self._keys):,}",
            "Observations": f"{fits['nobs'].sum():,}",
            "Status": ", ".join(f"{n:,} {name}" for name, n in Counter(fits["status"]).items()),
        }
        if self._dropped:
            facts["Rows with no key"] = f"{self._dropped:,}"
        counts = fits["k"].value_counts().sort_index()
        sections = [
            Section([[f"{name}:", value] for name, value in facts.items()], "lr"),
            table_section(pd.DataFrame({"regimes": counts.index, "series": counts.to_numpy()})),
        ]
        if len(common := self._breaks["label"].value_counts().head(_SHOWN)):
            table = pd.DataFrame({"break": as_text(common.index), "series": common.to_numpy()})
            sections.append(table_section(table, "The most common breaks"))
        shown = sorted(errors)[:_SHOWN]
        keys = as_text(self._keys[shown]) if shown else []
        notes = [f"No fit for {key}: {errors[i]}" for key, i in zip(keys, shown, strict=True)]
        if len(errors) > _SHOWN:
            notes.append(f"{len(errors) - _SHOWN:,} more have no fit. See errors.")
        notes.append("Each series is fitted alone, and no p-value allows for their number.")
        return Document("Segmented Regression Results, by Series", sections, notes)

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    @property
    def _by(self) -> str:
        return ", ".join(map(str, self._all_keys.names))

    @cached_property
    def _keys(self) -> pd.Index:
        names = self._all_keys.names
        return self._all_keys.set_names([f"{n}_" if n in _OWN_NAMES else n for n in names])

    @cached_property
    def _fits(self) -> pd.DataFrame:
        return join(each.fits for each in self._records)

    @cached_property
    def _regimes(self) -> pd.DataFrame:
        return join(each.regimes for each in self._records)

    @cached_property
    def _breaks(self) -> pd.DataFrame:
        return join(each.breaks for each in self._records)

    @cached_property
    def _coef(self) -> pd.DataFrame:
        return join(each.coef for each in self._records)

    @cached_property
    def _inferred(self) -> pd.DataFrame:
        """The same with all standard errors, for which clusters run their bootstrap."""

        def whole(records: Records) -> Records:
            number = records.fits[SERIES][0]
            return Records.of_result(number, self._result(number), bootstrap=True)

        return join((whole(each) if each.waiting else each).coef for each in self._records)

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        """Each key's number, for a MultiIndex, in which pandas would look up parts of keys too."""
        return {key: number for number, key in enumerate(self._keys)}

    def _number(self, key: Any) -> int:
        try:
            found = self._keys.get_loc(key) if self._keys.nlevels == 1 else self._numbers[key]
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            found = None
        if not isinstance(found, int | np.integer):
            raise KeyError(f"{key!r} is not a key. They are like {self._keys[:1].tolist()[0]!r}.")
        return int(found)

    def _keyed(self, table: pd.DataFrame, *levels: str) -> pd.DataFrame:
        """Return a table under the keys of its series, and then some of its own columns."""
        numbers: Ints = table[SERIES].to_numpy()
        keyed = table.drop(columns=SERIES).set_axis(self._keys.take(numbers))
        return keyed.set_index(list(levels), append=True) if levels else keyed
