"""Continuous fits: speed and loss against pwlf, and simulations of their inference.

``python -m benchmarks.continuous`` measures speed. Name ``losses``, ``coverage``, ``size`` or
``choice`` for the studies, which do not depend on the clock.
"""

import sys

import numpy as np
import pandas as pd

import segreg
from benchmarks.harness import duration, publish, ratio, timed, timed_apart
from benchmarks.simulate import errors

SEED = 7_000
TRIALS = 300


def fit(df, k, formula="y ~ x", **options):
    return segreg.fit(df, formula, k, structure="continuous", along="x", **options)


def random_curve(rng, n, k, noise):
    """Return rows around ``k`` joined lines with random knots and heights."""
    x, widths = rng.uniform(0, 1, n), 0.5 + rng.uniform(size=k)
    knots = np.append(0, widths.cumsum() / widths.sum())
    y = np.interp(x, knots, rng.normal(size=k + 1)) + noise * rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y})


def peer(df, k):
    """Return the loss and knots of pwlf's default global search."""
    import pwlf

    model = pwlf.PiecewiseLinFit(df["x"].to_numpy(), df["y"].to_numpy(), seed=0)
    knots = model.fit(k)[1:-1]
    return float(model.ssr), knots


def shortest(df, knots):
    return np.bincount(np.searchsorted(knots, df["x"]), minlength=len(knots) + 1).min()


def speed(cases=((2_000, 4, 4), (2_000, 8, 8), (2_000, 1, 4), (100_000, 4, 4)), cap=20):
    rows = []
    for n, true, k in cases:
        frames = [random_curve(np.random.default_rng([SEED, i]), n, true, 0.3) for i in range(3)]
        for i, df in enumerate(frames if (n, true) == (2_000, 4) else frames[:1]):
            seconds, res = timed(lambda df=df, k=k: fit(df, k))
            theirs, found = timed_apart(lambda df=df, k=k: peer(df, k), cap)
            over = "over " * (found is None)
            rows.append(
                {
                    "rows": f"{n:,}",
                    "true k": true,
                    "k": k,
                    "curve": i,
                    "segreg": duration(seconds),
                    "status": res.status,
                    "pwlf": over + duration(theirs),
                    "speed-up": over + ratio(theirs / seconds),
                    "pwlf's loss / ours": "" if found is None else f"{found[0] / res.ssr:.6f}",
                    "pwlf's shortest regime": "" if found is None else shortest(df, found[1]),
                }
            )
    publish("continuous-speed", rows)


def losses(curves=100):
    counts = dict.fromkeys(["lower", "the same", "higher", "pwlf breaks min_size", "proven"], 0)
    for trial in range(curves):
        rng = np.random.default_rng([SEED, 1, trial])
        n, k, size = int(rng.integers(40, 200)), int(rng.integers(2, 6)), 3
        df = random_curve(rng, n, k, rng.choice([0.05, 0.2, 0.5]))
        res, (loss, knots) = fit(df, k, min_size=size, threads=1), peer(df, k)
        counts["proven"] += res.status == "optimal"
        if shortest(df, knots) < size:
            counts["pwlf breaks min_size"] += 1
        else:
            saved = loss / res.ssr - 1
            counts["higher" if saved < -1e-9 else "lower" if saved > 1e-6 else "the same"] += 1
    publish("continuous-losses", [{"curves": curves, **counts}])


def series(rng, n, knots, slopes, kind, axis="time"):
    """Return a series with unit noise and a shared term; x runs from 0 to 1."""
    x = np.linspace(0, 1, n)
    if axis == "regressor":  # as a temperature: persistent, and not the order of time
        x = errors(rng, "AR(1) 0.8", x[:, None]).argsort().argsort() / (n - 1)
    z = rng.normal(size=n)
    y = slopes[0] * x + np.maximum(x[:, None] - np.array(knots), 0) @ np.diff(slopes)
    index = pd.date_range("2020-01-01", periods=n)
    return pd.DataFrame({"x": x, "z": z, "y": y + z + errors(rng, kind, x[:, None])}, index)


ONE, TWO = ([0.45], [0, 16]), ([0.3, 0.65], [-16, 0, 16])
COVERAGE = [
    (40, *ONE, "independent", "time", False),
    (200, *ONE, "independent", "time", False),
    (200, [0.45], [0, 4], "independent", "time", False),
    (200, *ONE, "variance in x", "time", False),
    (200, *ONE, "variance shift", "time", False),
    (200, *ONE, "AR(1) 0.5", "time", False),
    (200, *ONE, "AR(1) 0.8", "time", False),
    (200, *TWO, "independent", "time", False),
    (200, *TWO, "AR(1) 0.5", "time", False),
    (365, *TWO, "AR(1) 0.5", "regressor", True),
    (2_000, [0.25, 0.5, 0.75], [0, 8, -2, 6], "independent", "time", False),
]


def covered(case, trials=TRIALS):
    """Return how often one case's 95% intervals hold the truth."""
    n, knots, slopes, kind, axis, flat = COVERAGE[case]
    hits = {name: [] for name in ("knots", "slopes", "changes", "shared term", "mean at 0.9")}
    k, bounds = len(slopes), {"x[1]": (0, 0)} if flat else None
    new = pd.DataFrame({"x": [0.9], "z": [0.0]})
    mean = slopes[0] * 0.9 + np.maximum(0.9 - np.array(knots), 0) @ np.diff(slopes)
    for trial in range(trials // (k - 1)):
        df = series(np.random.default_rng([SEED, 2, case, trial]), n, knots, slopes, kind, axis)
        res = fit(df, k, "y ~ x + z", coef_bounds=bounds, threads=1)
        ends = res.conf_int()
        free = [j for j in range(k) if not (flat and j == 1)]
        found = [
            (res.break_conf_int()[["lower", "upper"]], knots),
            (ends.loc[[f"x[{j}]" for j in free]], np.take(slopes, free)),
            (res.changes()[["lower", "upper"]], np.diff(slopes)),
            (ends.loc[["z"]], 1.0),
            (res.get_prediction(new).conf_int(), mean),
        ]
        for seen, (table, truth) in zip(hits.values(), found, strict=True):
            lower, upper = np.asarray(table).T
            seen.extend((lower <= truth) & (truth <= upper))
    shape = ", ".join(map(str, slopes)) + " (0 is fixed)" * flat
    shares = {name: f"{np.mean(seen):.0%}" for name, seen in hits.items()}
    return {"rows": n, "true slopes": shape, "errors": kind, "axis": axis, **shares}


def coverage():
    publish("continuous-coverage", [covered(case) for case in range(len(COVERAGE))])


NOISE = [
    (30, "independent", "time"),
    (200, "independent", "time"),
    (200, "variance in x", "time"),
    (200, "AR(1) 0.5", "time"),
    (200, "AR(1) 0.9", "time"),
    (200, "AR(1) 0.5", "regressor"),
    (2_000, "AR(1) 0.5", "time"),
]


def size(trials=TRIALS):
    rows = []
    for case, (n, kind, axis) in enumerate(NOISE):
        row = {"rows": n, "errors": kind, "axis": axis}
        for change, count in ((0, trials), (4, trials // 5), (16, trials // 5)):
            rejected = 0
            for trial in range(count):
                rng = np.random.default_rng([SEED, 3, case, trial])
                res = fit(series(rng, n, [0.45], [1, 1 + change], kind, axis), 1, "y ~ x + z")
                rejected += res.break_tests().loc["supF(1)", "pvalue"] <= 0.05
            row[f"slope change {change}" if change else "no kink"] = f"{rejected / count:.1%}"
        rows.append(row)
    publish("continuous-size", rows)


def choice(trials=TRIALS // 5):
    rows = []
    for case, (n, kind, axis) in enumerate(NOISE[:-1]):
        row = {"rows": n, "errors": kind, "axis": axis}
        for knots, slopes in (([], [1]), ONE, ([0.3, 0.65], [12, -12, 12])):
            ks = []
            for trial in range(trials):
                rng = np.random.default_rng([SEED, 4, case, trial])
                df = series(rng, n, knots, slopes, kind, axis)
                ks.append(fit(df, "auto", "y ~ x + z", max_k=5, threads=1).k)
            right, more = np.mean(np.equal(ks, len(slopes))), np.mean(np.greater(ks, len(slopes)))
            row[f"true k={len(slopes)}"] = f"{right:.0%} ({more:.0%})"
        rows.append(row)
    publish("continuous-choice", rows)


if __name__ == "__main__":
    studies = {each.__name__: each for each in (speed, losses, coverage, size, choice)}
    for name in sys.argv[1:] or ["speed"]:
        studies[name]()
