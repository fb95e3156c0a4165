"""Limits, interruption, threads, processes and the compiled cache."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from oracles import series

import segreg
from segreg.search import budget
from segreg.solve import methods

FIT = """
import sys, numpy as np, pandas as pd, segreg
y = pd.Series(np.arange(9000) // 3000 + np.sin(np.arange(9000)) / 9).rename_axis("t")
assert segreg.fit(y).breaks.tolist() == [3000, 6000]
assert not {"linopy", "matplotlib", "scipy.stats", "sklearn"} & sys.modules.keys()
"""


@pytest.fixture(scope="module")
def noise():
    df, formula = series(8000, size=0, freq="h")
    return df, formula, segreg.fit(df, formula, 4)


def assert_honest(res, best):
    assert res.status == "feasible"
    assert res.bound <= best.objective <= res.objective * (1 + 1e-12)
    assert res.gap == pytest.approx(1 - res.bound / res.objective)
    assert res.objective == pytest.approx((res.resid**2).sum())


def test_spent_effort_leaves_a_fit_with_its_bound(noise, monkeypatch):
    df, formula, best = noise
    monkeypatch.setattr(methods, "METHODS", [replace(m, work=3e7) for m in methods.METHODS])
    first, second = (segreg.fit(df, formula, 4, threads=threads) for threads in (1, 4))
    assert_honest(first, best)
    assert 0 < first.gap < 0.05
    assert (first.bound, first.objective) == (second.bound, second.objective)
    assert "Not proven optimal" in str(first.summary())


def test_a_gap_is_enough_if_asked_for(noise):
    df, formula, best = noise
    res = segreg.fit(df, formula, 4, gap=0.05)
    assert_honest(res, best)
    assert res.gap <= 0.05


def test_no_time_still_gives_a_checked_fit(noise):
    df, formula, best = noise
    res = segreg.fit(df, formula, 4, time_limit=0)
    assert_honest(res, best)
    assert "stopped by the time limit" in " ".join(str(res.summary()).split())
    assert "could not rule out k=2" in str(segreg.fit(df, formula, time_limit=0).summary())


@pytest.mark.parametrize("k", [4, "auto", "bic"])
@pytest.mark.parametrize("calls", [1, 6, 15])
def test_ctrl_c_keeps_the_best_fit(noise, monkeypatch, k, calls):
    df, formula, best = noise
    spend, count = budget.Budget.spend, iter(range(10**6))

    def interrupted(self, work):
        if next(count) == calls:
            raise KeyboardInterrupt
        spend(self, work)

    monkeypatch.setattr(budget.Budget, "spend", interrupted)
    res = segreg.fit(df, formula, k)
    if k == 4:
        assert_honest(res, best)
    assert res.objective == pytest.approx((res.resid**2).sum())


def test_only_long_work_that_is_asked_to_shows_a_bar(noise, monkeypatch, capfd):
    df, formula, _ = noise
    monkeypatch.setattr(budget, "QUIET_SECONDS", 0)
    segreg.fit(df, formula, 4)
    assert capfd.readouterr() == ("", "")
    segreg.fit(df, formula, 4, progress=True)
    assert "segreg:" in capfd.readouterr().err


def objective(seed):
    df, formula = series(4000, size=0, seed=seed)
    return segreg.fit(df, formula, 3).objective


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(objective, range(8))) == list(map(objective, range(8)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_after_a_fit():
    expected = objective(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(objective, [0]).get(60) == expected


def test_global_state_is_left_alone():
    before = np.random.get_state()[1].copy(), np.geterr()  # noqa: NPY002
    objective(0)
    assert (np.random.get_state()[1] == before[0]).all()  # noqa: NPY002
    assert np.geterr() == before[1]


def run(code, **variables):
    command, environment = [sys.executable, "-c", code], {**os.environ, **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_second_process_compiles_nothing(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    assert "data saved" in run(FIT, **settings)
    assert "data saved" not in run(FIT, **settings)


def test_a_read_only_install():
    # Permissions do not bind root, so refuse the write that numba probes each folder with.
    deny = """
import numba.core.caching
def refuse(self): raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
"""
    assert "[cache]" not in run(deny + FIT, NUMBA_DEBUG_CACHE="1")
