"""The rows that make a formulation's regimes come in few spells, each long enough."""

import numpy as np

from segreg.kernels.arrays import Ints
from segreg.milp.formulation import pick
from segreg.milp.writer import Expression, Writer
from segreg.problem.spells import Spells


def limit_spells(writer: Writer, assign: Expression, spells: Spells) -> None:
    """Constrain binaries over (all rows, regime), as minimum up times do in unit commitment."""
    (place, regime), segments = assign.dims, spells.segments
    cuts, eligible, units = segments.cuts, segments.eligible, np.arange(segments.units)
    edge = writer.index("edge", len(cuts))
    counter = writer.variable("spells", [edge, assign.indexes[regime]], lower=0)

    def holds(name: str, rows: Ints) -> Expression:
        """Whether each regime has each of the rows."""
        return pick(assign, place, rows, writer.index(name, len(rows)))

    def begun(name: str, before: Ints) -> Expression:
        """How many spells each regime begins before each of these units."""
        return pick(counter, edge.name, before, writer.index(name, len(before)))

    if len(inner := np.setdiff1d(np.arange(cuts[-1]), cuts)):
        writer.require("together", holds("member", inner) - holds("member", inner - 1) == 0)
    writer.require("used", assign.sum(place) >= 1)
    writer.require("counted", begun("unit", units + 1) - begun("unit", units) >= 0)
    first, later, end = units[:1], units[1:], units[-1:] + 1
    writer.require(
        "first_spell", begun("end", first + 1) - begun("end", first) - holds("end", first) >= 0
    )
    if len(later):
        switch = holds("step", cuts[later]) - holds("step", cuts[later] - 1)
        writer.require("new_spell", begun("step", later + 1) - begun("step", later) - switch >= 0)
    young = begun("unit", units + 1) - begun("unit", eligible[units])
    writer.require("min_size", holds("unit", cuts[units]) - young >= 0)
    if eligible[-1] < end[0]:
        writer.require("last_lasts", begun("end", end) - begun("end", eligible[end]) <= 0)
    writer.require("max_breaks", begun("end", end).sum(regime) <= spells.most)
