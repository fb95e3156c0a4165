"""The layout of a fit's summary."""

from collections.abc import Mapping
from itertools import zip_longest

import pandas as pd

from segreg.report.document import Document
from segreg.report.section import SIDE_BY_SIDE, Section
from segreg.report.text import number


def summarise(
    title: str,
    facts: tuple[Mapping[str, str], Mapping[str, str]],
    regimes: pd.DataFrame,
    headings: list[str],
    coefficients: pd.DataFrame,
    tables: Mapping[str, pd.DataFrame],
    notes: list[str],
) -> Document:
    """Lay out two columns of facts, the regimes, their coefficients, and further tables.

    ``coefficients`` has the columns regime and term, then those to be shown.
    """
    pairs = zip_longest(*(side.items() for side in facts), fillvalue=("", ""))
    top = [[a and f"{a}:", b, c and f"{c}:", d] for (a, b), (c, d) in pairs]
    sections = [Section(top, "lrlr"), table_section(regimes.reset_index())]
    if coefficients.iloc[:, 3:].isna().all(axis=None):  # no inference: regimes go side by side
        wide = coefficients.pivot(index="term", columns="regime", values="coef")
        wide = wide.loc[coefficients["term"].unique()].add_prefix("regime ").rename_axis("coef")
        for first in range(0, wide.shape[1], SIDE_BY_SIDE):
            sections.append(table_section(wide.iloc[:, first : first + SIDE_BY_SIDE].reset_index()))
    else:
        for (_, table), heading in zip(coefficients.groupby("regime"), headings, strict=True):
            shown = table.drop(columns="regime").rename(columns={"term": ""})
            known = [i < 2 or shown.iloc[:, i].notna().any() for i in range(shown.shape[1])]
            sections.append(table_section(shown.loc[:, known], heading))
    sections += [table_section(table.reset_index(), name) for name, table in tables.items()]
    return Document(title, sections, notes)


def table_section(table: pd.DataFrame, title: str | None = None) -> Section:
    """Return a frame's columns as a section of a summary."""
    columns = [_cells(str(name), column) for name, column in table.items()]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Section(rows, "l" + "r" * (len(columns) - 1), list(map(str, table.columns)), title)


def _cells(name: str, column: pd.Series) -> list[str]:
    if name.startswith("P>"):
        return [f"{value:.3f}" for value in column]
    if name in ("t", "z"):
        return [f"{value:.2f}" if abs(value) < 1e5 else f"{value:.0e}" for value in column]
    return [number(value) if column.dtype.kind == "f" else str(value) for value in column]
