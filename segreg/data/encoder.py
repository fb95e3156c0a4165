"""Evaluating a formula on rows in time order, and again on new rows."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from segreg.data.axis import Axis
from segreg.data.calendar import Calendar, elapsed, unit_of
from segreg.data.clock import entities
from segreg.data.columns import Column, check_finite
from segreg.data.dates import is_time
from segreg.data.formula import Formula
from segreg.data.table import lookup, names, row_label
from segreg.data.transforms import Timeline
from segreg.errors import DataError, FormulaError, SegregError
from segreg.kernels.arrays import Floats, Ints

MAX_COEFFICIENTS = 200
TREND = "trend"


@dataclass(frozen=True, eq=False)
class Encoded:
    """A formula's value on the rows that have all it needs; ``rows`` are their positions."""

    x: Floats
    y: Floats
    rows: Ints


@dataclass(frozen=True, eq=False)
class Encoder:
    """What the training rows fixed: column readings, category levels and the past.

    Attributes
    ----------
    history, clock, owners
        The training columns, times and entities, in time order.
    origin
        The time from which the built-in trend counts, if the formula has it.
    """

    formula: Formula
    columns: dict[str, Column]
    spec: Any
    response: str
    history: pd.DataFrame
    clock: Axis | None
    owners: pd.Index | None
    calendar: Calendar | None
    origin: pd.Index | None

    @property
    def terms(self) -> list[str]:
        """The names of the columns of x."""
        return list(self.spec.rhs.column_names)

    @property
    def notes(self) -> list[str]:
        """The units of the regressors that stand for time."""
        notes = [column.note for column in self.columns.values() if column.note]
        if self.origin is not None and self.clock is not None:
            unit = unit_of(self.origin) if is_time(self.origin) else f"units of {self.clock.name}"
            since = f"{unit} since {self.origin.astype(str)[0]}"
            notes.append(f"{TREND} is in {'rows since the first' if self.clock.given else since}.")
        return notes

    def groups(self) -> list[slice]:
        """Return the columns of x that belong to each of the formula's terms."""
        return list(self.spec.rhs.term_slices.values())

    def encode(self, frame: pd.DataFrame, *, response: bool = False) -> Encoded:
        """Return x for new rows, and y if asked; lags reach back into the training rows."""
        uses = [use for use in self.formula.uses if response or use.term >= 0]
        if self.formula.pooling:
            raise FormulaError(
                f"{self.formula.pooling}() in the formula would be computed afresh from the new "
                "rows. Write center(x) or scale(x), or compute the column before the fit."
            )
        if self.clock is not None and is_time(self.clock.values) and is_time(frame.index):
            frame = frame.rename_axis(frame.index.name or self.clock.name)
        current = {use.name for use in uses if 0 in use.lags} | set(names(frame))
        table = pd.DataFrame(
            {
                name: column.read(lookup(frame, name, "The formula"), frame.index)
                for name, column in self.columns.items()
                if name in current and any(use.name == name for use in uses)
            },
            index=pd.RangeIndex(len(frame)),
        )
        timeline, where = Timeline(None, None, None), np.arange(len(frame))
        if self.clock is not None and (self.formula.looks_back or self.origin is not None):
            times = self.clock.read(frame)
            if self.origin is not None:
                table[TREND] = elapsed(times, self.origin)
            if self.formula.looks_back:
                table, timeline, where = self._after_history(table, times, frame, self.clock)
        self._check_levels(table, timeline)
        specs = self.spec if response else self.spec.rhs
        matrices, _ = _evaluate(specs, table, timeline)
        x = matrices.rhs if response else matrices
        found = x.index.get_indexer(where)
        rows = np.flatnonzero((found >= 0) & timeline.complete(table, uses)[where])
        y = matrices.lhs.to_numpy(float)[found[rows], 0] if response else np.zeros(0)
        encoded = Encoded(x.to_numpy(float)[found[rows]], y, rows)
        _check_values(encoded, self.terms, self.response, frame.index)
        return encoded

    def _after_history(
        self, table: pd.DataFrame, times: pd.Index, frame: pd.DataFrame, clock: Axis
    ) -> tuple[pd.DataFrame, Timeline, Ints]:
        """Merge new rows into the training rows; return where they stand, or -1."""
        dated = np.flatnonzero(times.notna())
        owners = None if self.owners is None else _owners(frame, clock, self.owners.names)
        if self.owners is not None and owners is None and len(self.owners.unique()) > 1:
            raise DataError("The new rows need the data's entities, to know whose lags to use.")
        past, new = pd.DataFrame({"time": clock.values}), pd.DataFrame({"time": times[dated]})
        past["owner"], new["owner"] = 0, 0
        if self.owners is not None and owners is not None:
            codes = pd.factorize(self.owners.append(owners[dated]))[0]
            past["owner"], new["owner"] = codes[: len(past)], codes[len(past) :]
        old = self.history.set_axis(pd.MultiIndex.from_frame(past))
        fresh = table.iloc[dated].set_axis(pd.MultiIndex.from_frame(new))
        same = old[~old.index.duplicated()].reindex(fresh.index)
        if clock.given:
            _check_numbering(fresh, same, frame.index)
        for name in old.columns.difference(fresh.columns):
            fresh[name] = same[name]
        merged = pd.concat([fresh, old[~old.index.isin(fresh.index)]])
        merged = merged.astype(dict.fromkeys(old.select_dtypes("category"), "category"))
        order = merged.index.get_level_values("time").argsort(kind="stable")
        merged, where = merged.iloc[order], np.full(len(table), -1)
        where[dated] = np.argsort(order)[: len(dated)]
        level = merged.index.get_level_values
        timeline = Timeline(level("time"), level("owner"), self.calendar)
        return merged.reset_index(drop=True), timeline, where

    def _check_levels(self, table: pd.DataFrame, timeline: Timeline) -> None:
        """Refuse unseen categories, which formulaic would encode as the reference level."""
        spec = self.spec.rhs
        for expression, (_, state) in spec.encoder_state.items():
            if "categories" not in state:
                continue
            data = LayeredMapping(dict(table.items()), name="data")
            scope = LayeredMapping(data, timeline.context(), TRANSFORMS)
            values = scope.get(expression)
            if values is None:
                learnt = copy.deepcopy(spec.transform_state)
                values = stateful_eval(expression, scope, None, learnt, spec)
                values = getattr(values, "__wrapped__", values)
            seen = list(state["categories"])
            unseen = [each for each in pd.Series(values).dropna().unique() if each not in seen]
            if unseen:
                raise DataError(
                    f"{expression} has the category {str(unseen[0])!r}, which the fit never saw. "
                    f"Use one of {', '.join(map(str, seen[:12]))}, or drop those rows."
                )


def _owners(frame: pd.DataFrame, clock: Axis, levels: list[Any]) -> pd.Index | None:
    """Return whose new rows these are, by the names of the data's levels where they have them."""
    if None in levels or not set(map(str, levels)) <= set(names(frame)):
        return entities(frame, clock)
    return pd.MultiIndex.from_arrays([lookup(frame, name, "The index") for name in levels])


def _check_numbering(fresh: pd.DataFrame, fitted: pd.DataFrame, index: pd.Index) -> None:
    """Refuse new rows that merely count from 0 again, and would take the first rows' past."""
    for name in fresh.select_dtypes("number"):
        other = (fresh[name] - fitted[name]).abs().to_numpy() > 1e-9 * fitted[name].abs().max()
        if other.any():
            raise DataError(
                f"Lags follow the order of the rows, and new row "
                f"{row_label(index, int(other.argmax()))} has a fitted row's label but other "
                "values. Number new rows after the old."
            )


def learn(
    frame: pd.DataFrame,
    formula: Formula,
    clock: Axis | None,
    rows: Ints,
    usable: np.ndarray,
    owners: pd.Index | None,
) -> tuple[Encoder, Encoded]:
    """Evaluate a formula on ``rows``, which are in time order, and keep the ``usable`` ones.

    ``owners`` say whose past each row of the frame is.
    """
    available = names(frame)
    built_in = {*TRANSFORMS, TREND, "abs", "bool", "float", "int", "str"}.difference(available)
    columns, values = {}, {}
    # Time does not count from rows with no response, such as those that pad a Dataset.
    answered = np.ones(len(frame), bool)
    for name in {use.name for use in formula.uses if use.term < 0}.intersection(available):
        answered &= lookup(frame, name, "The formula").notna().to_numpy()
    for name in dict.fromkeys(use.name for use in formula.uses if use.name not in built_in):
        raw = lookup(frame, name, "The formula")
        ways = {use.how for use in formula.uses if use.name == name}
        columns[name] = Column.of(name, raw, ways, answered)
        values[name] = columns[name].read(raw, frame.index)
    complete = usable.copy()
    for name, column in values.items():
        if not formula.looks_back:
            complete &= column.notna().to_numpy()
        if column.isna().all():
            raise DataError(f"Column {name!r} has no values. Take it out of the formula.")
    if not formula.looks_back:  # a row that is dropped may still be another's past
        rows = rows[complete[rows]]
    if len(rows) == 0:
        raise DataError(f"None of the {len(frame)} rows has all the values that the fit needs.")
    table = pd.DataFrame(
        {name: _take(column, rows) for name, column in values.items()},
        index=pd.RangeIndex(len(rows)),
        copy=False,
    )
    _check_size(formula, table)

    origin = calendar = None
    clock = None if clock is None else clock.take(rows)
    if TREND in built_in and TREND in formula.regressors:
        if clock is None:
            raise DataError(f"`{TREND}` needs the order of time. Put the dates in the index.")
        origin = clock.values[int(answered[rows].argmax()) :][:1]
        table[TREND] = elapsed(clock.values, origin)
    if clock is not None and formula.looks_back:
        owners = None if owners is None else owners.take(rows)
        calendar = Calendar.of(clock.values.unique())
        if formula.running and not clock.values.is_unique:
            raise DataError(
                f"{formula.running}() would run across rows that share a date. Write lag(x) or "
                "diff(x), which stay within an entity, or compute the column before the fit."
            )
    timeline = Timeline(None if clock is None else clock.values, owners, calendar)
    complete = timeline.complete(table, formula.uses)
    matrices, invalid = _evaluate(formula.parsed, table, timeline)
    response = _response(matrices.lhs)
    kept = matrices.rhs.index.to_numpy()
    x, y = matrices.rhs.to_numpy(float), matrices.lhs.to_numpy(float)[:, 0]
    if invalid and not formula.running:
        _check_defined(table, complete & usable[rows], kept, frame.index[rows])
    if not (wanted := usable[rows[kept]] & complete[kept]).all():
        x, y, kept = x[wanted], y[wanted], kept[wanted]
    encoded = Encoded(x, y, rows[kept])
    _check_values(encoded, list(matrices.rhs.columns), response, frame.index)
    history = table if formula.looks_back else table.iloc[:0].copy()
    spec = matrices.model_spec
    return Encoder(
        formula, columns, spec, response, history, clock, owners, calendar, origin
    ), encoded


def _take(column: pd.Series, rows: Ints) -> Any:
    taken = column.array.take(rows)
    return taken.remove_unused_categories() if isinstance(taken, pd.Categorical) else taken


def _check_size(formula: Formula, table: pd.DataFrame) -> None:
    """Refuse a formula with too many dummies before they are built."""
    kinds = table.dtypes.items()
    levels = {name: len(kind.categories) for name, kind in kinds if hasattr(kind, "categories")}
    for term in {use.term for use in formula.uses} if levels else ():
        used = sorted({use.name for use in formula.uses if use.term == term} & levels.keys())
        count = math.prod(levels[name] for name in used)
        if count > MAX_COEFFICIENTS:
            raise DataError(
                f"{' by '.join(map(repr, used))} has {count} categories, such as "
                f"{str(table[used[0]].iloc[0])!r}, and a regime can have at most "
                f"{MAX_COEFFICIENTS} coefficients. Merge categories, convert text to numbers, "
                "or name a panel's entities with group=."
            )


def _evaluate(spec: Any, table: pd.DataFrame, timeline: Timeline) -> tuple[Any, bool]:
    """Return formulaic's matrices, and whether any arithmetic was undefined.

    They are indexed by the rows of ``table`` in which no term is missing.
    """
    invalid: list[str] = []
    try:
        with np.errstate(all="ignore", invalid="call", call=lambda kind, _: invalid.append(kind)):
            matrices = spec.get_model_matrix(table, context=timeline.context())
    except (FormulaicError, ValueError, TypeError) as error:
        if isinstance(error.__cause__, SegregError):
            raise error.__cause__ from None
        raise FormulaError(f"The formula cannot be evaluated. {error}") from error
    return matrices, bool(invalid)


def _check_defined(table: pd.DataFrame, complete: np.ndarray, kept: Ints, index: pd.Index) -> None:
    """Refuse a row that has all its values and yet gave no number."""
    lost = complete.copy()
    lost[kept] = False
    if lost.any():
        row = int(lost.argmax())
        raise DataError(
            f"The formula is undefined at row {row_label(index, row)}, where "
            + ", ".join(f"{name} is {value}" for name, value in table.iloc[row].items())
            + ". Look for the log or root of a negative number, or 0/0."
        )


def _response(lhs: Any) -> str:
    for expression, (kind, state) in lhs.model_spec.encoder_state.items():
        if kind.value == "categorical":
            raise DataError(
                f"The response {expression!r} must be numeric, but holds categories such as "
                f"{state['categories'][0]!r}. Convert it with pd.to_numeric."
            )
    if lhs.shape[1] != 1:
        raise FormulaError(
            f"The response must be 1 column, but has {lhs.shape[1]}: {', '.join(lhs.columns)}. "
            "Fit each on its own, or write I(a + b) for their sum."
        )
    return str(lhs.columns[0])


def _check_values(encoded: Encoded, terms: list[str], response: str, index: pd.Index) -> None:
    if len(terms) > MAX_COEFFICIENTS:
        raise FormulaError(
            f"The formula has {len(terms)} coefficients, and a regime can have at most "
            f"{MAX_COEFFICIENTS}. Use fewer terms."
        )
    if not (np.isfinite(encoded.x).all() and np.isfinite(encoded.y).all()):
        for name, column in [(response, encoded.y), *zip(terms, encoded.x.T, strict=True)]:
            check_finite(np.where(np.isnan(column), np.inf, column), name, index[encoded.rows])
