"""Ordered weighted sums of linopy expressions, as bands of ranks.

The sum of the ``size`` largest values is the least of ``size * level + sum(excess over level)``,
which needs no binaries. A band below the top first drops the values above it, with one binary
per value. Only weights that fall at every rank need n * n binaries, as a full sort does.
"""

from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from segreg.errors import OptionError
from segreg.milp.writer import Expression, Writer
from segreg.problem.losses import Band

MAX_TERMS = 5_000_000
MAX_BINARIES = 1_000_000


class Term(NamedTuple):
    """``weights * values ** power``, summed over the dimensions that the bands added or ranked."""

    weights: Any
    values: Expression
    raised: bool


def check_size(terms: int, binaries: int, remedy: str) -> None:
    """Refuse a model that would take too long to build, let alone solve."""
    if terms > MAX_TERMS or binaries > MAX_BINARIES:
        raise OptionError(
            f"The model would have {terms:,} terms and {binaries:,} binaries, and the limits are "
            f"{MAX_TERMS:,} and {MAX_BINARIES:,}. {remedy}"
        )


def ordered_terms(
    writer: Writer,
    values: Expression,
    coords: list[pd.Index],
    bands: list[Band],
    span: tuple[Any, Any],
    lift: Callable[[str, Expression], Expression],
) -> tuple[list[Term], Any]:
    """Return terms and a constant whose least total is the sum of the bands.

    Parameters
    ----------
    values, coords
        What is ranked, along the last of its coordinates.
    span
        A bound below all values, and one above each. Only bands that drop values use them.
    lift
        Raises variables to the power that is summed.
    """
    *outer, ranked = coords
    low, high = span

    def kind(band: Band) -> tuple[bool, str]:
        whole = band.dropped + band.size == len(ranked)
        return band.dropped > 0, "sum" if whole else "max" if band.size == 1 else "top"

    terms, constant = [], 0.0
    for (drops, shape), group in groupby(sorted(bands, key=kind), key=kind):
        name, table = f"inner_{shape}" if drops else shape, np.array(list(group))
        band = writer.index(f"{name}_band", len(table))
        dropped, size, height = (xr.DataArray(column, [band]) for column in table.T)
        kept, dims = values, [*outer, band] if shape == "max" else [*outer, band, ranked]
        if drops:
            out = writer.binary(f"{name}_dropped", [*outer, band, ranked])
            kept = writer.variable(f"{name}_kept", dims, lower=low)
            writer.require(f"{name}_dropped_count", out.sum(ranked.name) == dropped)
            writer.imply(f"{name}_kept_unless_dropped", out, 0, kept - values, high - low)
        elif shape == "max":
            kept = writer.variable(name, dims, lower=low)
            writer.require(f"{name}_above_all", kept - values >= 0)
        if shape == "top":
            level = writer.follower(f"{name}_level", [*outer, band])
            excess = writer.follower(f"{name}_excess", dims, lower=0)
            writer.require(f"{name}_excess_over_level", excess + level - lift(name, kept) >= 0)
            terms += [Term(height * size, level, True), Term(height, excess, True)]
        else:
            terms.append(Term(height, kept, False))
            if drops and shape == "sum":  # dropped values sit at the floor
                constant = constant - (height * dropped).sum() * low
    return terms, constant


def total(terms: list[Expression], keep: list[pd.Index]) -> Expression:
    """Return the sum of expressions over all dimensions but ``keep``."""
    names = {index.name for index in keep}
    sums = [term.sum([dim for dim in term.coord_dims if dim not in names]) for term in terms]
    return sum(sums[1:], sums[0])
