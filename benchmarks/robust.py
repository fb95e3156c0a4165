"""Segments under robust losses. ``python -m benchmarks.robust [speed|dating|choice|coverage]``."""

import importlib
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import segreg
from benchmarks.harness import duration, publish, ratio, timed, timed_apart
from benchmarks.simulate import simulate

CAP = 12


def outliers(rng, n):
    """Return shifts of 20 to 100 standard deviations, either way, for 5% of the rows."""
    shifts = rng.choice([-1, 1], n) * rng.uniform(20, 100, n)
    return shifts * (rng.permutation(n) < round(0.05 * n))


def steps(rng, n, q, k, size):
    """Return a frame whose intercept goes up and down by ``size``, its formula and its breaks."""
    breaks = ((np.arange(1, k) + rng.uniform(-0.3, 0.3, k - 1)) * n / k).astype(int)
    x = rng.normal(size=(n, q - 1))
    y = x.sum(axis=1) + size * (np.searchsorted(breaks, np.arange(n), "right") % 2)
    names = [f"x{i}" for i in range(1, q)]
    df = pd.DataFrame(x, pd.RangeIndex(n, name="t"), names).assign(y=y + rng.normal(size=n))
    return df, "y ~ " + (" + ".join(names) or "1"), breaks


def _programme(package, y):
    search = importlib.import_module(package).Dynp(model="l1", min_size=30, jump=1)
    return search.fit(y).predict(n_bkps=3)[:-1]


def _pelt(package, y):
    search = importlib.import_module(package).Pelt(model="l1", min_size=30, jump=1)
    return search.fit(y).predict(pen=3 * np.log(len(y)))[:-1]


def _potts(y):
    return importlib.import_module("rustures").L1Potts().fit(y).predict(pen=3 * np.log(len(y)))[:-1]


def _skchange(y):
    from skchange.detectors import PELT
    from skchange.interval_scorers import L1Cost

    return PELT(L1Cost(), penalty=3 * np.log(len(y)), min_segment_length=30).fit_predict(y[:, None])


PEERS = {
    "rustures L1Potts (a price per break, no `min_size`)": _potts,
    "rustures Pelt (a price per break)": partial(_pelt, "rustures"),
    "ruptures-rs Pelt (a price per break)": partial(_pelt, "ruptures_rs"),
    "skchange PELT (a price per break)": _skchange,
    "rustures Dynp": partial(_programme, "rustures"),
    "ruptures-rs Dynp": partial(_programme, "ruptures_rs"),
    "ruptures Dynp": partial(_programme, "ruptures"),
}


def speed(scale=1.0):
    rng, rows = np.random.default_rng(701), []
    df, formula, _ = steps(rng, int(5000 * scale), 1, 4, 2)
    y = df["y"].to_numpy()
    own, res = timed(partial(segreg.fit, df, formula, 4, loss="absolute"))
    for name, peer in PEERS.items():
        peer(y[:150])  # imports and compiles
        seconds, breaks = timed_apart(lambda peer=peer: list(map(int, peer(y))), CAP)
        over, loss = "over " * (breaks is None), ""
        if breaks is not None:
            total = sum(np.abs(part - np.median(part)).sum() for part in np.split(y, breaks))
            loss = f"{total / res.objective:.6f}, k={len(breaks) + 1}"
        rows.append(
            {
                "Peer": name,
                "Its time": over + duration(seconds),
                "segreg": duration(own),
                "Ratio": over + ratio(seconds / own),
                "Its loss over segreg's": loss,
            }
        )
    publish("robust-peers", rows)
    rows = []
    for loss, n, q, k, wild in [
        ("absolute", 2000, 3, 4, False),
        ("absolute", 100_000, 3, 4, False),
        ("absolute", 100_000, 3, 4, True),
        ("absolute", 2000, 3, "auto", True),
        ("absolute", 1_000_000, 1, 4, True),
        (segreg.Quantile(0.9), 10_000, 3, 4, False),
        (segreg.Trimmed(0.9), 50, 2, 2, True),
        (segreg.Trimmed(0.9), 2000, 3, 4, True),
        ("median", 200, 2, 2, True),
        ("median", 2000, 3, 4, True),
        (segreg.KCentrum(0.5), 2000, 2, 3, False),
    ]:
        n = max(int(n * scale), 50)
        df, formula, _ = steps(rng, n, q, 4 if k == "auto" else k, 3)
        df["y"] += wild * outliers(rng, n)
        segreg.fit(df[:40], formula, 3, loss=loss)  # compiles
        seconds, res = timed(partial(segreg.fit, df, formula, k, loss=loss), 0.3)
        rows.append(
            {
                "Loss": f"`{loss!r}`",
                "Rows": f"{n:,}",
                "Coefficients": q,
                "k": k,
                "Outliers": "5%" if wild else "none",
                "Time": duration(seconds),
                "Status": res.status,
                "Gap": f"{res.gap:.2g}",
            }
        )
    publish("robust-speed", rows)


def dating(trials=100):
    rng, rows = np.random.default_rng(702), []
    losses = {"absolute": "absolute", "Trimmed(0.9)": segreg.Trimmed(0.9), "squares": "squares"}
    for q in 1, 3:
        hits = dict.fromkeys(losses, 0)
        for _ in range(trials):
            df, formula, breaks = steps(rng, 200, q, 2, 5)
            df["y"] += outliers(rng, 200)
            for name, loss in losses.items():
                found = segreg.fit(df, formula, 2, loss=loss, threads=1).breaks[0]
                hits[name] += abs(found - breaks[0]) <= 2
        rows.append({"Coefficients": q, **{key: f"{hits[key] / trials:.0%}" for key in hits}})
    publish("robust-dating", rows)


def _draw(rng, n, q, kind, size):
    df, formula, coef = simulate(rng, n, q, kind, size)
    return df.assign(y=df["y"] + outliers(rng, n)), formula, coef


def choice(trials=50):
    rng, rows = np.random.default_rng(703), []
    for n, q, tau in (120, 1, 0.5), (120, 3, 0.5), (500, 1, 0.5), (500, 1, 0.9):
        for kind in "independent", "AR(1) 0.5", "AR(1) 0.9":
            fit, right = partial(segreg.fit, loss=segreg.Quantile(tau), threads=1), np.zeros(4)
            for _ in range(trials):
                for place, size, k in (0, 0, 1), (2, 3, 3):
                    res = fit(*_draw(rng, n, q, kind, size)[:2])
                    right[place] += res.k == k
                    right[place + 1] += res.selection["bic"].idxmin() == k
            names = ["No break: k=1", "... by BIC", "Two breaks: k=3", "... by BIC too"]
            shares = {name: f"{each / trials:.0%}" for name, each in zip(names, right, strict=True)}
            rows.append({"Rows": n, "Coefficients": q, "tau": tau, "Errors": kind, **shares})
    publish("robust-choice", rows)


def coverage(trials=100):
    from statsmodels.regression.quantile_regression import QuantReg

    rng, rows = np.random.default_rng(704), []
    for n, tau in (120, 0.5), (600, 0.5), (600, 0.9):
        for kind in ["independent", "AR(1) 0.5", "AR(1) 0.9"] + ["variance in x"] * (tau == 0.5):
            shift, hits = np.array([special.ndtri((tau - 0.025) / 0.95), 0, 0]), [[], [], []]
            for _ in range(trials):
                for k, size in (3, 4), (1, 0):
                    df, formula, coef = _draw(rng, n, 3, kind, size)
                    res = segreg.fit(df, formula, k, loss=segreg.Quantile(tau), threads=1)
                    ends, true = res.conf_int().to_numpy(), (coef[:k] + shift).ravel()
                    inside = ((ends[:, 0] <= true) & (true <= ends[:, 1])).reshape(k, 3)
                    hits[k > 1].extend(inside[~np.isnan(ends[::3, 0])])
                with warnings.catch_warnings(action="ignore"):
                    peer = QuantReg(
                        df["y"].to_numpy(), np.column_stack([np.ones(n), df[["x1", "x2"]]])
                    )
                    ends = peer.fit(tau, max_iter=100).conf_int()
                hits[2].append((ends[:, 0] <= true) & (true <= ends[:, 1]))
            shares = {
                name: f"{np.mean(each):.0%} ({np.mean(each, axis=0).min():.0%})"
                for name, each in zip(["k=1", "k=3", "QuantReg, k=1"], hits, strict=True)
            }
            rows.append({"Rows": n, "tau": tau, "Errors": kind, **shares})
    publish("robust-coverage", rows)


if __name__ == "__main__":
    studies = {each.__name__: each for each in (speed, dating, choice, coverage)}
    for study in sys.argv[1:] or ["speed"]:
        studies[study]()
