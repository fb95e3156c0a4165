"""Compact tables with a column per regime, as journals print them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from segreg.report.document import SIDE_BY_SIDE, Document, Section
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
    sections = []
    for part in _stacked(fits):
        rows = []
        for term in terms:
            estimates, errors = zip(*(_cells(each.tidy, term, stars) for each in part), strict=True)
            rows += [[term, *estimates], ["", *errors]][: 1 + any(errors)]
        below = [[fact, *(each.facts.get(fact, "") for each in part)] for fact in facts]
        header = ["", *(each.heading for each in part)]
        sections.append(Section(rows + below, "l" + "r" * len(part), header, rule=len(rows)))
    if any(column.tidy["std_error"].notna().any() for column in columns):
        key = " One, two and three stars mark p-values below 0.1, 0.05 and 0.01." * stars
        notes = [f"Standard errors are in parentheses.{key}", *notes]
    return Document(title, sections, notes)


def _stacked(fits: list[list[Column]]) -> list[list[Column]]:
    """Return the columns of each table. Only a fit that is too wide for one is divided."""
    tables: list[list[Column]] = [[]]
    for fit in fits:
        for first in range(0, len(fit), SIDE_BY_SIDE):
            part = fit[first : first + SIDE_BY_SIDE]
            tables += [[]] * (len(tables[-1]) + len(part) > SIDE_BY_SIDE)
            tables[-1] += part
    return tables


def _cells(tidy: pd.DataFrame, term: str, stars: bool) -> tuple[str, str]:
    if term not in tidy.index:
        return "", ""
    estimate, error, pvalue = tidy.loc[term, ["estimate", "std_error", "pvalue"]]
    marks = "*" * sum(pvalue < level for level in _LEVELS) * stars
    return number(estimate) + marks, "" if np.isnan(error) else f"({number(error)})"
