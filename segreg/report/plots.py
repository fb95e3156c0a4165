"""Figures, from arrays and frames. This is the only module that needs matplotlib."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates, pyplot, ticker
from matplotlib.axes import Axes

from segreg.errors import OptionError
from segreg.kernels.arrays import Bools, Floats, Ints

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv"
_GREY = "#555555"
_CELLS = 400  # per side; of the points that share a cell, one is drawn
_LEGEND_ROWS, _MOST_TICKS = 10, 8
_DAYS = {"days": 1, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400, "ms": 1 / 864e5}


class Points(NamedTuple):
    """Rows to draw, with the names of the two directions.

    Attributes
    ----------
    x
        Numbers, dates, durations or ordered categories.
    """

    x: pd.Index
    y: Floats
    labels: Ints
    names: tuple[str, str]


class Tubes(NamedTuple):
    """Each regime's half-width along y, and the rows that lie on its edge."""

    widths: Floats
    support: Bools


def draw_fit(
    ax: Axes | None,
    points: Points,
    fitted: Floats,
    tubes: Tubes | None,
    knots: pd.Index | None,
    *,
    ordered: bool,
) -> Axes:
    """Draw the rows and each regime's fit; the fits of rows with one x are averaged.

    With ``knots``, each line goes on beyond its rows to meet the next.
    """
    ax, x = _scatter(ax, points, legend=not ordered)
    for j, rows in _regimes(points.labels):
        rows = rows[np.argsort(x[rows], kind="stable")]
        if np.isnan(fitted[rows]).all():  # the plane is parallel to the y axis
            ax.axvline(np.median(x[rows]), color=_colour(j))
            continue
        lines = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if ordered else [rows]
        for spell in lines:
            along, low, high = _envelope(x[spell], fitted[spell])
            line = along.repeat(2), np.ravel([low, high], "F")
            if knots is not None:
                ends = np.concatenate([along[:1], _numbers(knots), along[-1:]])
                line = _extended(*line, ends[j : j + 2])
            ax.plot(*line, color=_colour(j), lw=1.6)
            if tubes is not None:
                width = tubes.widths[j]
                ax.fill_between(
                    along, low - width, high + width, color=_colour(j), alpha=0.12, lw=0
                )
    if tubes is not None:
        rows = np.flatnonzero(tubes.support)
        rows = rows[_thinned(x[rows], points.y[rows])]
        ax.plot(x[rows], points.y[rows], "o", ms=8, mfc="none", mec="black", mew=0.8)
    return ax


def draw_breaks(ax: Axes, breaks: pd.Index, intervals: tuple[pd.Index, pd.Index] | None) -> Axes:
    """Mark breaks, with their intervals as bars along the foot; neighbours' may overlap."""
    for each in _numbers(breaks):
        ax.axvline(each, color=_GREY, lw=0.8, ls="--")
    for j, (lower, upper) in enumerate(zip(*map(_numbers, intervals or ()), strict=True)):
        foot = 0.01 + 0.025 * (j % 2)
        ax.axvspan(lower, upper, foot, foot + 0.015, color=_GREY, alpha=0.7, lw=0)
    return ax


def draw_residuals(ax: Axes | None, points: Points, *, ordered: bool) -> Axes:
    """Draw residuals around 0."""
    ax = _scatter(ax, points, legend=not ordered)[0]
    ax.axhline(0, color=_GREY, lw=0.8)
    return ax


def draw_coefficients(axes: Axes | Sequence[Axes] | None, tidy: pd.DataFrame) -> list[Axes]:
    """Draw each term's estimates and intervals by regime, in a panel of its own."""
    terms = tidy.groupby("term", sort=False)
    if axes is None:
        columns = min(len(terms), 4)
        rows = -(-len(terms) // columns)
        figure = pyplot.figure(figsize=(0.6 + 2.2 * columns, 2.6 * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(terms))]
    panels = list(np.ravel(np.array(axes, dtype=object)))
    if len(panels) != len(terms):
        raise OptionError(
            f"{len(terms)} terms need as many axes, but ax has {len(panels)}. Choose with terms=."
        )
    for ax, (term, table) in zip(panels, terms, strict=True):
        for row in table.itertuples():
            ax.vlines(row.regime, row.lower, row.upper, color=_colour(row.regime))
            ax.plot(row.regime, row.estimate, "o", color=_colour(row.regime))
        _frame(ax, pd.Index(table["regime"]), "regime", "").set_title(
            term, parse_math=False, size="medium"
        )
        ax.set_xlim(-0.5, table["regime"].max() + 0.5)
    return panels


def draw_curves(
    ax: Axes | None,
    x: pd.Index,
    curves: Mapping[str, Floats],
    names: tuple[str, str],
    style: str = "default",
) -> Axes:
    """Draw named curves over one axis; ``style`` is matplotlib's ``drawstyle``."""
    ax = _frame(ax, x, *names)
    for j, (name, values) in enumerate(curves.items()):
        marker = _MARKERS[j % len(_MARKERS)] if len(x) <= 30 else None
        ax.plot(_numbers(x), values, color=_colour(j), marker=marker, ms=4, label=name, ds=style)
    if len(curves) > 1:
        ax.legend(frameon=False)
    return ax


def _scatter(ax: Axes | None, points: Points, *, legend: bool) -> tuple[Axes, Floats]:
    ax, x, y = _frame(ax, points.x, *points.names), _numbers(points.x), points.y
    shown = _thinned(x, y)
    size = float(np.clip(110 / np.sqrt(len(x)), 1.2, 4))
    for j, rows in _regimes(points.labels[shown]):
        ax.plot(
            x[shown[rows]],
            y[shown[rows]],
            _MARKERS[j % len(_MARKERS) * legend],
            color=_colour(j),
            ms=size,
            mew=0,
            alpha=0.55 if len(x) < 2000 else 0.3,
            label=f"regime {j}",
            rasterized=len(shown) > 5000,
        )
    if legend and 0 < points.labels.max() < _LEGEND_ROWS:  # beside the axes, to hide no row
        key = ax.legend(
            frameon=False, loc="upper left", bbox_to_anchor=(1, 1), markerscale=5 / size
        )
        pyplot.setp(key.legend_handles, alpha=1)
    return ax, x


def _frame(ax: Axes | None, along: pd.Index, x: str, y: str) -> Axes:
    """Return axes with these names, and with ticks that suit the values ``along`` them."""
    ax = ax or pyplot.figure(figsize=(7, 3.6), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    if isinstance(along, pd.DatetimeIndex | pd.PeriodIndex):
        ax.xaxis_date()
        ax.xaxis.set_major_locator(
            locator := dates.AutoDateLocator(minticks=3, maxticks=_MOST_TICKS)
        )
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif isinstance(along, pd.CategoricalIndex):
        codes = np.arange(0, len(along.categories), len(along.categories) // _MOST_TICKS + 1)
        ax.set_xticks(codes, along.categories[codes].astype(str), parse_math=False)
    elif isinstance(along, pd.TimedeltaIndex):
        ends = _numbers(along[[along.argmin(), along.argmax()]])
        unit = next((name for name, days in _DAYS.items() if np.ptp(ends) >= 3 * days), "ms")
        ticks = ticker.MaxNLocator(_MOST_TICKS).tick_values(*ends / _DAYS[unit])[1:-1]
        ax.set_xticks(np.multiply(ticks, _DAYS[unit]), [f"{tick:.10g}" for tick in ticks])
        x = f"{x} ({unit})"
    elif along.dtype.kind in "iu":
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def _colour(regime: int) -> str:
    return _COLOURS[regime % len(_COLOURS)]


def _regimes(labels: Ints) -> Iterator[tuple[int, Ints]]:
    return ((j, np.flatnonzero(labels == j)) for j in np.flatnonzero(np.bincount(labels)).tolist())


def _numbers(index: Any) -> Floats:
    """Return places on a matplotlib axis: dates by their own clock, and durations in days."""
    if isinstance(index, pd.CategoricalIndex):
        return np.asarray(index.codes, float)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        return np.asarray(dates.date2num(index.tz_localize(None).to_numpy()))
    return np.asarray(index / pd.Timedelta(days=1) if index.dtype.kind == "m" else index, float)


def _bins(values: Floats, count: int) -> Ints:
    return ((values - values.min()) / (np.ptp(values) or 1) * (count - 1)).astype(np.int64)


def _thinned(x: Floats, y: Floats) -> Ints:
    """Return rows that cover the same spots as all do."""
    rows = np.flatnonzero(np.isfinite(x + y))
    if len(rows) <= 20 * _CELLS:
        return rows
    chosen = np.full(_CELLS**2, -1)
    rows = np.random.default_rng(0).permutation(rows)  # each cell's last row would make stripes
    chosen[_bins(x[rows], _CELLS) * _CELLS + _bins(y[rows], _CELLS)] = rows
    return chosen[chosen >= 0]


def _extended(x: Floats, y: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Return a line that runs on at its mean slope, to the two ``ends``."""
    slope = (y[-1] - y[0]) / (np.ptp(x) or np.inf)
    before, after = y[[0, -1]] + slope * (ends - x[[0, -1]])
    return np.concatenate([ends[:1], x, ends[1:]]), np.concatenate([[before], y, [after]])


def _envelope(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return few points of a line over sorted x, with its lowest and highest value at each."""
    firsts = np.flatnonzero(np.diff(x, prepend=-np.inf))
    x, y = x[firsts], np.add.reduceat(y, firsts) / np.diff(firsts, append=len(y))
    firsts = np.flatnonzero(np.diff(_bins(x, 10 * _CELLS), prepend=-1))
    return x[firsts], np.minimum.reduceat(y, firsts), np.maximum.reduceat(y, firsts)
