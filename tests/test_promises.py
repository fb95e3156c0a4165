"""What every fit keeps to, under every structure, loss and distance, on seeded rows."""

import signal
from itertools import count, product

import numpy as np
import pandas as pd
import pytest

import segreg
from segreg.search.budget import Budget
from segreg.search.refinement import Refinement

N = 9
STRUCTURES = {
    "segments": {},
    "threshold": {"along": "x"},
    "continuous": {"structure": "continuous", "along": "x"},
    "recurring": {"structure": segreg.Recurring(2)},
    "clusters": {"structure": "clusters"},
}
RISING = np.linspace(0, 1, N)
LOSSES = {  # with the value of signed residuals r, whose sizes in ascending order are e
    "squares": ("squares", lambda r, e: (e**2).sum()),
    "absolute": ("absolute", lambda r, e: e.sum()),
    "max": ("max", lambda r, e: e[-1]),
    "median": ("median", lambda r, e: e[N // 2]),
    "range": ("range", lambda r, e: e[-1] - e[0]),
    "quantile": (segreg.Quantile(0.7), lambda r, e: np.maximum(0.7 * r, -0.3 * r).sum()),
    "kcentrum": (segreg.KCentrum(4), lambda r, e: e[-4:].sum()),
    "centdian": (segreg.Centdian(0.5), lambda r, e: (e.sum() + e[-1]) / 2),
    "trimmed": (segreg.Trimmed(N - 1), lambda r, e: (e[:-1] ** 2).sum()),
    "tube": (segreg.Tube(outliers=1), lambda r, e: e[-2]),
    "owa": (segreg.OWA(RISING), lambda r, e: RISING @ e),
}
HEXAGON = np.array([(2, 0), (2, 2), (-1, 2)])
DISTANCES = {  # with the dual norm of a normal
    "vertical": ("vertical", lambda a: a[:, 1]),
    "l1": ("l1", lambda a: np.abs(a).max(axis=1)),
    "l2": ("l2", lambda a: np.hypot(*a.T)),
    "linf": ("linf", lambda a: np.abs(a).sum(axis=1)),
    "l3": (segreg.LpNorm(3), lambda a: np.linalg.norm(a, 1.5, axis=1)),
    "block": (segreg.BlockNorm(HEXAGON), lambda a: np.abs(a @ HEXAGON.T).max(axis=1)),
}
GRID = list(product(STRUCTURES, LOSSES, DISTANCES))


def is_offered(structure, loss, distance):
    if distance != "vertical":
        return structure == "clusters" and loss != "quantile"
    return structure != "continuous" or loss == "squares"


def rows(seed):
    """Return N rows and one with a missing value."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2021", periods=N + 1, name="day")
    df = pd.DataFrame({"x": rng.normal(size=N + 1)}, days)
    df["y"] = df["x"].abs() + (np.arange(N + 1) > 4) + 0.3 * rng.normal(size=N + 1)
    df.iloc[3, 1] = np.nan
    return df


def fit(data, structure, loss, distance, **search):
    measures = {"loss": LOSSES[loss][0], "distance": DISTANCES[distance][0]}
    return segreg.fit(data, "y ~ x", 2, **STRUCTURES[structure], **measures, **search)


def recomputed(res, df, loss, distance):
    planes = res.hyperplanes.to_numpy()[res.labels]
    misses = planes[:, 0] + (planes[:, 1:] * df.dropna().to_numpy()).sum(axis=1)
    misses /= DISTANCES[distance][1](planes[:, 1:])
    return LOSSES[loss][1](misses, np.sort(np.abs(misses)))


@pytest.fixture
def ctrl_c():
    """Python's own handler, which a job in the background lacks."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("cell", [cell for cell in GRID if is_offered(*cell)], ids="-".join)
def test_promises(cell, capfd, monkeypatch):
    (_, loss, distance), df = cell, rows(GRID.index(cell))
    before, res = df.copy(), fit(df, *cell, threads=1)
    with monkeypatch.context() as patch:
        report, calls = Budget.show, count(-(GRID.index(cell) % 5))
        patch.setattr(
            Budget,
            "show",
            lambda b: report(b) if next(calls) else signal.raise_signal(signal.SIGINT),
        )
        interrupted = fit(df, *cell)

    for each in (res, interrupted, fit(df, *cell, time_limit=0)):  # checked, bounded and honest
        assert each.objective == pytest.approx(recomputed(each, df, loss, distance), abs=1e-9)
        assert sorted(set(each.labels)) == [0, 1]
        assert each.bound <= res.objective * (1 + 1e-6) + 1e-9
        assert res.bound <= each.objective * (1 + 1e-6) + 1e-9
    assert res.status != "feasible" or (loss == "range" and distance in ("l2", "l3"))

    shuffled = fit(df.sample(frac=1, random_state=1), *cell, threads=2)  # repeatable and invariant
    pd.testing.assert_frame_equal(shuffled.hyperplanes, res.hyperplanes, check_exact=True)
    assert shuffled.labels.sort_index().equals(res.labels)
    moved = fit(df * [1e3 if distance == "vertical" else 1e-4, 1e-4] + [5, -2], *cell)
    assert moved.status == res.status
    unit = 1e-8 if loss in ("squares", "trimmed") else 1e-4
    assert moved.objective / unit == pytest.approx(res.objective, rel=1e-5, abs=1e-8)
    if loss in ("squares", "absolute", "quantile"):  # others leave some rows free to go either way
        assert moved.labels.equals(res.labels)

    pd.testing.assert_frame_equal(df, before)  # clear
    assert "1 (missing values)" in str(res.summary())
    assert capfd.readouterr() == ("", "")
    with pytest.raises(segreg.DataError, match="'x'"):
        fit(df.assign(x=df["x"].where(df.index != df.index[5], np.inf)), *cell)


def test_the_rest_of_the_grid_is_refused_with_a_way_out_before_any_search(monkeypatch):
    monkeypatch.delattr(Budget, "spend")
    for cell in GRID:
        if not is_offered(*cell):
            with pytest.raises(segreg.OptionError, match=r"(Use|take) (loss|distance)="):
                fit(rows(0), *cell)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_after_the_search_keeps_its_fit_and_a_second_one_raises(nile, monkeypatch):
    def pressing(times):
        def candidate(self, k):
            for _ in range(times):
                signal.raise_signal(signal.SIGINT)
            return real(self, k)

        return candidate

    real = Refinement.candidate
    monkeypatch.setattr(Refinement, "candidate", pressing(1))
    res = segreg.fit(nile, "flow ~ 1", 2)
    assert (res.breaks.tolist(), res.status) == ([1899], "optimal")
    with pytest.raises(KeyboardInterrupt):  # a statistic has no best so far
        _ = res.gcod
    monkeypatch.setattr(Refinement, "candidate", pressing(2))
    with pytest.raises(KeyboardInterrupt):
        segreg.fit(nile, "flow ~ 1", 2)
