"""The designs of many series, from one evaluation of the formula.

A formula can depend on a series as a whole: on its calendar, its first date, the categories
that it has. Series are evaluated together only where all that is the same, and those that are
left out here get a design of their own.
"""

import ast
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.code import sanitize_variable_names
from pandas.api.types import is_numeric_dtype

from segreg.data.axis import Axis, is_row_numbers, read_axis
from segreg.data.clock import TIME_NAMES, date_columns, entities, read_clock
from segreg.data.dates import is_time
from segreg.data.design import read_weights
from segreg.data.encoder import TREND, learn
from segreg.data.formula import Formula
from segreg.data.split import Chunk
from segreg.data.table import lookup, names
from segreg.kernels.arrays import Bools, Ints
from segreg.kernels.squares import Blocks

_ROW_BY_ROW = {"I", "Q", "abs", "diff", "exp", "exp2", "exp10", "lag", "log", "log2", "log10"}
_ROW_BY_ROW |= {"sqrt"}
_LOWEST_DATE_CODE = 180_000

BAD_VALUES = (ValueError, TypeError, ArithmeticError)
"""What the labels or values of one series can raise. A ``SegregError`` is among them."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Series with the same terms. Each is a block of rows ``[x, y]`` in time order.

    Attributes
    ----------
    members
        Each series' number in its chunk.
    term_edges
        Where the columns of each of the formula's terms start, and then the number of columns.
    labels, rows
        Row ``i`` of the blocks has the label ``labels[rows[i]]``.
    """

    members: Ints
    blocks: Blocks
    terms: list[str]
    term_edges: Ints
    labels: pd.Index
    rows: Ints

    @property
    def sizes(self) -> Ints:
        """The number of rows of each series."""
        return np.diff(self.blocks.edges)

    def keep(self, wanted: Bools) -> "Batch":
        """Return some of the series."""
        if wanted.all():
            return self
        kept, edges = np.repeat(wanted, self.sizes), np.append(0, self.sizes[wanted].cumsum())
        blocks = Blocks(self.blocks.rows[kept], self.blocks.weights[kept], edges)
        return replace(self, members=self.members[wanted], blocks=blocks, rows=self.rows[kept])


def can_batch(formula: Formula) -> bool:
    """Return whether a formula learns no more from a series than its dates and categories."""
    categories = {use.name for use in formula.uses if use.how == "category"}
    if any(use.name in categories and use.how != "category" for use in formula.uses):
        return False
    terms = [*formula.parsed.lhs, *formula.parsed.rhs]
    factors = [each for term in terms for each in term.factors]
    codes = [each.expr for each in factors if each.eval_method.value == "python"]
    trees = (ast.parse(sanitize_variable_names(code, {}, {}), mode="eval").body for code in codes)
    return all(_is_category(tree) or _is_row_by_row(tree) for tree in trees)


def _is_date_part(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Attribute(ast.Name(), "dt")):
            return True
    return False


def _is_category(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("C"), [inner], []):
            return isinstance(inner, ast.Name) or _is_date_part(inner)
    return False


def _is_row_by_row(node: ast.AST) -> bool:
    match node:
        case ast.Name() | ast.Constant() | ast.Attribute(ast.Name("np")):
            return True
        case ast.UnaryOp(_, operand):
            return _is_row_by_row(operand)
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
            return _is_row_by_row(left) and _is_row_by_row(right)
        case ast.Compare(left, [operator], [right]) if not isinstance(operator, ast.In | ast.NotIn):
            return _is_row_by_row(left) and _is_row_by_row(right)
        case ast.Call(ast.Name(name), arguments, []) if name in _ROW_BY_ROW:
            return all(map(_is_row_by_row, arguments))
        case ast.Call(ast.Attribute(ast.Name("np"), name), arguments, []):
            function = getattr(np, name, None)
            plain = isinstance(function, np.ufunc) and function.signature is None
            return plain and all(map(_is_row_by_row, arguments))
    return _is_date_part(node)


def batches(chunk: Chunk, formula: Formula, along: object, weights: Hashable) -> Iterator[Batch]:
    """Yield the series whose regimes follow time, with one row per date and positive weights."""
    try:
        sets = _alike(chunk, formula, along, weights)
    except BAD_VALUES:
        yield from _in_halves(chunk, formula, along, weights)
        return
    for members in sets:
        part = chunk.take(members)
        try:
            found: Iterable[Batch | None] = [_encode(part, formula, along, weights)]
        except BAD_VALUES:
            found = _in_halves(part, formula, along, weights)
        for batch in filter(None, found):
            yield replace(batch, members=members[batch.members])


def _in_halves(chunk: Chunk, formula: Formula, along: object, weights: Hashable) -> Iterator[Batch]:
    """Yield the batches of each half, so that in the end only the bad series are left out."""
    for half in np.array_split(np.arange(len(chunk)), 2) if len(chunk) > 1 else ():
        for batch in batches(chunk.take(half), formula, along, weights):
            yield replace(batch, members=half[batch.members])


def _columns(frame: pd.DataFrame, formula: Formula) -> dict[str, pd.Series]:
    used = dict.fromkeys(use.name for use in formula.uses)
    return {name: lookup(frame, name, "The formula") for name in used if name in names(frame)}


def _alike(chunk: Chunk, formula: Formula, along: object, weights: Hashable) -> list[Ints]:
    """Return the sets of series that agree in all that the formula and the order can learn."""
    frame, owners = chunk.frame, chunk.owners
    axis, columns = read_axis(frame, along), _columns(frame, formula)
    times = chunk.positions if axis.given else axis.keys
    present = {name: column.notna().to_numpy() for name, column in columns.items()}
    dated = np.asarray(axis.values.notna())
    complete = np.all([dated, ~np.isnan(read_weights(frame, weights)), *present.values()], axis=0)

    def distinct(values: Any, rows: Bools) -> Any:
        """Return a hash of the set of values that each series has in some rows."""
        codes, levels = pd.factorize(values[rows], use_na_sentinel=False)
        owner, code = np.divmod(pd.unique(owners[rows] * len(levels) + codes), max(len(levels), 1))
        hashes = np.zeros(len(chunk), np.uint64)
        np.add.at(hashes, owner, pd.util.hash_array(code + 1))
        return hashes

    def lowest(values: Any, rows: Bools) -> Any:
        """Return a hash of the least value that each series has in some rows."""
        least = np.full(len(chunk), values[rows].max(initial=0))
        np.minimum.at(least, owners[rows], values[rows])
        return pd.util.hash_array(least)

    responses = {use.name for use in formula.uses if use.term < 0} & present.keys()
    answered = np.all([np.ones(len(frame), bool), *(present[name] for name in responses)], axis=0)
    filled = np.logical_or.reduceat(complete, chunk.edges[:-1])
    traits = [filled]
    if formula.looks_back or not _is_read_alike(axis):
        traits.append(distinct(times, dated))
    if TREND in formula.regressors and TREND not in columns:
        traits.append(lowest(times, dated & answered if formula.looks_back else complete))
    for name, column in columns.items():
        ways = {use.how for use in formula.uses if use.name == name}
        if ways == {"value"} and _is_plain(column):
            continue
        traits.append(distinct(column, present[name]))
        timed, counted = is_time(pd.Index(column[:0])), present[name] & answered
        if timed:  # the date from which it counts
            traits.append(lowest(pd.Index(column).asi8, counted))
        elif ways == {"value"}:  # text may be dates too
            traits.append(distinct(column, counted))
        if ways != {"value"} or not timed:  # its categories
            traits.append(distinct(column, dated if formula.looks_back else complete))
            if formula.looks_back and not isinstance(column.dtype, pd.CategoricalDtype):
                traits += [distinct(times, dated & ~there) for there in present.values()]
    kinds = np.unique(np.array(traits, np.uint64), axis=1, return_inverse=True)[1].ravel()
    return [np.flatnonzero(kinds == kind) for kind in np.unique(kinds[filled])]


def _is_plain(column: pd.Series) -> bool:
    """Return whether any of a column's rows would be read as numbers, as all of them are."""
    if column.dtype.kind in "iu":
        return not (column > 2**53).any()
    return bool(is_numeric_dtype(column.dtype))


def _is_read_alike(axis: Axis) -> bool:
    """Return whether some of these labels would mean the same as they do among all."""
    labels = axis.labels
    if is_time(labels) or is_row_numbers(labels):
        return True
    named = not axis.source or axis.name.lower() in TIME_NAMES
    small = is_numeric_dtype(labels.dtype) and not (labels > _LOWEST_DATE_CODE).any()
    return named and small


def _follows_time(frame: pd.DataFrame, formula: Formula, along: object) -> bool:
    """Return whether ``along`` is the time of this series, and of any with the same labels."""
    frame = frame.iloc[::-1]  # so that nothing is concluded from the order of its rows
    axis = read_axis(frame, along)
    if read_clock(frame, axis, formula.regressors) is not axis:
        return False
    if (formula.looks_back or along is None) and entities(frame, axis) is not None:
        return False
    if not axis.source or is_time(axis.values):
        return True
    own = is_row_numbers(frame.index) or list(frame.index.names) == list(axis.source)
    return own and set(date_columns(frame)) <= set(map(str, axis.source))


def _encode(chunk: Chunk, formula: Formula, along: object, weights: Hashable) -> Batch | None:
    """Return the designs of series that are alike."""
    frame, owners = chunk.frame, chunk.owners
    if not _follows_time(chunk.series(0), formula, along):
        return None
    axis = read_axis(frame, along)
    if axis.given and not is_row_numbers(frame.index):
        return None  # what is only names in one series may be dates in another
    clock = Axis((), pd.Index(chunk.positions), pd.Index(chunk.positions)) if axis.given else axis
    rows, keys = np.flatnonzero(clock.values.notna()), clock.keys
    if len(rows) < len(keys) or not ((keys[1:] > keys[:-1]) | (owners[1:] != owners[:-1])).all():
        rows = rows[np.lexsort((keys[rows], owners[rows]))]
        repeats = (np.diff(keys[rows]) == 0) & (np.diff(owners[rows]) == 0)
        rows = rows[~np.isin(owners[rows], owners[rows[1:][repeats]])]
    table = pd.DataFrame(_columns(frame, formula), pd.RangeIndex(len(frame)), copy=False)
    row_weights = read_weights(frame, weights)
    whose = pd.Index(owners) if formula.looks_back else None
    encoder, encoded = learn(table, formula, clock, rows, ~np.isnan(row_weights), whose)
    kept = encoded.rows
    counts = np.bincount(owners[kept], minlength=len(chunk))
    members, stacked = np.flatnonzero(counts), np.empty((len(kept), len(encoder.terms) + 1))
    stacked[:, :-1], stacked[:, -1] = encoded.x, encoded.y
    blocks = Blocks(stacked, row_weights[kept], np.append(0, counts[members].cumsum()))
    # A term with no columns, as a lone category is, has the slice 0:0 wherever it stands.
    term_edges = np.cumsum([0, *(group.stop - group.start for group in encoder.groups())])
    batch = Batch(members, blocks, encoder.terms, term_edges, axis.labels, kept)
    return batch.keep(~np.isin(members, owners[kept[blocks.weights == 0]]))
