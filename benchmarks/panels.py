"""Panels: ``python -m benchmarks.panels [speed] [choice] [coverage] [tests]``; speed by default."""

import sys
from itertools import combinations

import numpy as np
import pandas as pd

import segreg
from benchmarks.harness import duration, publish, ratio, timed

PANEL = {"along": "date", "group": "firm"}
MODELS = {
    "pooled": {"formula": "y ~ x"},
    "fixed effects": {"formula": "y ~ x + C(firm)", "shared": "C(firm)"},
    "effects per regime": {"formula": "y ~ x + C(firm)"},
    "effects and slopes per regime": {"formula": "y ~ C(firm) * x"},
}
NOISES = (
    "independent",
    "AR 0.8 in entities",
    "common AR 0.5",
    "factor AR 0.7",
    "unequal, unbalanced",
)


def autoregression(rng, rho, *shape):
    """Return AR(1) series of variance 1 along the last axis."""
    values = rng.normal(size=shape)
    for t in range(1, shape[-1]):
        values[..., t] = rho * values[..., t - 1] + (1 - rho**2) ** 0.5 * values[..., t]
    return values


def simulate(rng, firms, dates, noise="independent", slopes=(1.0,)):
    """Return a panel with entity effects, a persistent regressor and regimes of equal length."""
    x = rng.normal(size=(firms, 1)) + autoregression(rng, 0.5, firms, dates)
    errors = autoregression(rng, 0.8 * ("entities" in noise), firms, dates)
    there = np.ones((firms, dates), bool)
    if "common" in noise:
        errors += autoregression(rng, 0.5, dates)
    if "factor" in noise:
        errors += rng.normal(0.5, 1, (firms, 1)) * autoregression(rng, 0.7, dates)
    if "unequal" in noise:
        sizes = rng.lognormal(0, 0.5, (firms, 1))
        x, errors = x * sizes, errors * sizes
        there[2:] = np.arange(dates) >= rng.integers(-dates // 2, dates // 2, (firms - 2, 1))
    slope = np.array(slopes)[np.arange(dates) * len(slopes) // dates]
    y = rng.normal(size=(firms, 1)) + slope * x + errors
    firm, date = np.nonzero(there)
    return pd.DataFrame({"firm": firm, "date": date, "x": x[there], "y": y[there]})


def enumerate_dummies(df, size):
    """Return the least loss of three regimes with fixed effects, demeaning anew for each split."""
    dates, firm, best = df["date"].to_numpy(), df["firm"].to_numpy(), np.inf
    x, counts = df["x"].to_numpy(), np.bincount(firm)
    for a, b in combinations(range(size, dates.max() + 2 - size), 2):
        if b - a >= size:
            steps = [dates >= a, dates >= b]
            columns = np.array([*steps, x, *(step * x for step in steps), df["y"]], float)
            columns -= np.array([(np.bincount(firm, each) / counts)[firm] for each in columns])
            best = min(best, np.linalg.lstsq(columns[:-1].T, columns[-1])[1][0])
    return best


def speed(firms=1000, dates=500):
    rng, rows = np.random.default_rng(2718), []
    two, none = simulate(rng, firms, dates, slopes=(1, 1.2, 0.9)), simulate(rng, firms, dates)
    for name, model in MODELS.items():
        row = {"Model": name}
        cases = {"k=3": (two, 3), "k=3, no true break": (none, 3), 'k="auto"': (two, "auto")}
        for case, (df, k) in cases.items():
            seconds, res = timed(
                lambda df=df, k=k, model=model: segreg.fit(df, k=k, **model, **PANEL)
            )
            row[case] = f"{duration(seconds)}, {res.status}" + f", k={res.k}" * (k == "auto")
        rows.append(row)
    publish("panel-speed", rows)
    df = simulate(rng, firms // 10, dates // 5, slopes=(1, 1.2, 0.9))
    ours, res = timed(lambda: segreg.fit(df, k=3, min_size=5, **MODELS["fixed effects"], **PANEL))
    theirs, best = timed(lambda: enumerate_dummies(df, 5))
    row = {"segreg": duration(ours), "enumeration": duration(theirs), "ratio": ratio(theirs / ours)}
    publish("panel-peer", [row | {"same loss": bool(np.isclose(best, res.objective))}])


def choice(trials=20):
    rng, rows = np.random.default_rng(31), []
    for noise in NOISES:
        for firms, dates in [(10, 30), (300, 10), (40, 80)]:
            row = {"Errors": noise, "Entities × dates": f"{firms} × {dates}"}
            for name, model in list(MODELS.items())[:3]:
                right = [
                    sum(
                        segreg.fit(
                            simulate(rng, firms, dates, noise, slopes),
                            max_k=5,
                            threads=1,
                            **model,
                            **PANEL,
                        ).k
                        == len(slopes)
                        for _ in range(trials)
                    )
                    for slopes in [(1,), (1, 2)]
                ]
                row[name] = f"{right[0]} / {right[1]}"
            rows.append(row)
    publish("panel-choice", rows)


COVERAGE = [(firms, noise, None) for noise in (NOISES[1], NOISES[4]) for firms in (3, 5, 10, 50)]
COVERAGE += [(10, NOISES[2], None), (50, NOISES[2], None), (50, NOISES[2], "cluster")]


def coverage_row(firms, noise, cov_type, trials=200):
    rng = np.random.default_rng([32, firms])
    row = {"Errors": noise, "Entities": firms, "cov_type": cov_type or "default"}
    options = {"cov_type": cov_type, "threads": 1}
    for name in ("pooled", "fixed effects", "effects and slopes per regime"):
        ends = []
        for _ in range(trials):
            df = simulate(rng, firms, 30, noise, (1, 2))
            res = segreg.fit(df, k=2, **MODELS[name], **options, **PANEL)
            change = res.changes()[["lower", "upper"]].to_numpy()[1]
            ends.append([*res.conf_int().to_numpy()[2:], change])
        low, high = np.transpose(ends, (2, 0, 1))
        hits = ((low <= [0, 2, 1]) & (high >= [0, 2, 1])).sum(axis=0) / np.isfinite(low).sum(axis=0)
        row[name] = " / ".join(f"{100 * each:.0f}" for each in hits)
    return row


def coverage():
    publish("panel-coverage", [coverage_row(*case) for case in COVERAGE])


def inference(trials=100):
    rng, rows = np.random.default_rng(33), []
    for noise in NOISES:
        rejected = covered = 0
        for _ in range(trials):
            res = segreg.fit(simulate(rng, 15, 60, noise), "y ~ x", 1, threads=1, **PANEL)
            rejected += "unbalanced" not in noise and (
                res.break_tests(tests="supF", max_breaks=1, draws=99)["pvalue"].iloc[0] <= 0.05
            )
            res = segreg.fit(simulate(rng, 15, 60, noise, (1, 1.5)), "y ~ x", 2, threads=1, **PANEL)
            covered += res.break_conf_int().eval("lower <= 30 <= upper").iloc[0]
        shares = [f"{100 * count / trials:.0f}%" for count in (rejected, covered)]
        size = "refused" if "unbalanced" in noise else shares[0]
        rows.append({"Errors": noise, "supF(1) rejects": size, "Interval covers": shares[1]})
    publish("panel-tests", rows)


if __name__ == "__main__":
    for study in sys.argv[1:] or ["speed"]:
        {"speed": speed, "choice": choice, "coverage": coverage, "tests": inference}[study]()
