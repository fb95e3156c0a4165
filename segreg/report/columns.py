"""Compact tables with a column per regime, as journals print them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from segreg.report.document import Document
from segreg.report.section import SIDE_BY_SIDE, Section
from segreg.report.text import number

_LEVELS = (0.1, 0.05, 0.01)


class Column(NamedTuple):
    """One regime: its rows of ``tidy``, indexed by term, and facts to print below them."""

    heading: str
    tidy: pd.DataFrame
    facts: Mapping[str, str]


def side_by_side(
    title: str, fits: list[list[Column]], notes: list[str], *, stars: bool
) -> Document:
    """Lay out the columns of some fits: estimates above their standard errors, and then facts."""
    columns = [column for fit in fits for column in fit]
    terms = dict.fromkeys(term for column in columns for term in column.tidy.index)
    facts = dict.fromkeys(fact for column in columns for fact in column.facts)

    def section(part: list[Column]) -> Section:
        rows, cells = [], [_cells(each.tidy, stars) for each in part]
        for term in terms:
            estimates, errors = zip(*(each.get(term, ("", "")) for each in cells), strict=True)
            rows += [[term, *estimates], ["", *errors]][: 1 + any(errors)]
        below = [[fact, *(each.facts.get(fact, "") for each in part)] for fact in facts]
        header = ["", *(each.heading for each in part)]
        return Section(rows + below, "l" + "r" * len(part), header, rule=len(rows))

    parts = _stacked(fits, lambda part: len(part) <= SIDE_BY_SIDE and section(part).can_fit)
    if any(column.tidy["std_error"].notna().any() for column in columns):
        key = " One, two and three stars mark p-values below 0.1, 0.05 and 0.01." * stars
        notes = [f"Standard errors are in parentheses.{key}", *notes]
    return Document(title, list(map(section, parts)), notes)


def _stacked(
    fits: list[list[Column]], has_room: Callable[[list[Column]], bool]
) -> list[list[Column]]:
    """Return the columns of each table. Only a fit that is too wide for one is divided."""
    tables: list[list[Column]] = []
    for fit in fits:
        for part in [fit] if has_room(fit) else [[column] for column in fit]:
            if tables and has_room(tables[-1] + part):
                tables[-1] = tables[-1] + part
            else:
                tables.append(part)
    return tables


def _cells(tidy: pd.DataFrame, stars: bool) -> dict[str, tuple[str, str]]:
    """Return each term's estimate and standard error as text."""
    cells = {}
    for term, estimate, error, pvalue in tidy[["estimate", "std_error", "pvalue"]].itertuples():
        marks = "*" * sum(pvalue < level for level in _LEVELS) * stars
        cells[term] = number(estimate) + marks, "" if np.isnan(error) else f"({number(error)})"
    return cells
