"""Size, power and coverage of the inference on breaks: python -m benchmarks.inference."""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import segreg
from benchmarks.harness import publish
from benchmarks.simulate import ERRORS, errors, simulate

CASES = list(product((120, 500), (1, 3), ERRORS[:4]))
SIZE_TRIALS, POWER_TRIALS = {120: 400, 500: 300}, {120: 100, 500: 50}
FEW_TRIALS, COVERAGE_TRIALS = 200, 400
OF_NO_BREAK = ["supF", "UDmax", "WDmax", "aveF", "expF"]
TEXTBOOK = {
    "Textbook UDmax": {"cov_type": "nonrobust", "cov_kwds": {"pooled": True}},
    "... with HAC": {"cov_type": "HAC"},
}


def rejects(res, **options):
    return res.break_tests(**options)["pvalue"] <= 0.05


def fit(df, formula, *args, seed=0, **options):
    return segreg.fit(df, formula, *args, seed=seed, threads=1, **options)


def start(part, n, q, kind):
    rng = np.random.default_rng([2027, part, n, q, ERRORS.index(kind)])
    return rng, {"Rows": n, "Coefficients": q, "Errors": kind}


def size(n, q, kind):
    (rng, row), default, others = start(0, n, q, kind), [], []
    for seed in range(SIZE_TRIALS[n]):
        data = simulate(rng, n, q, kind, 0)[:2]
        res = fit(*data, 1, seed=seed)
        default.append(rejects(res, tests=OF_NO_BREAK))
        if seed < FEW_TRIALS:
            textbook = {
                name: rejects(res, tests="UDmax", pvalues="asymptotic", **options).item()
                for name, options in TEXTBOOK.items()
            }
            chow = rejects(fit(*data, breaks=[n // 3], seed=seed)).item()
            others.append({"Chow": chow, **textbook})
    rates = pd.DataFrame(default).mean()
    several = rates[[f"supF({m})" for m in range(2, 6)]]
    shown = pd.concat([rates.drop(several.index), pd.DataFrame(others).mean()])
    cells = {name: f"{rate:.1%}" for name, rate in shown.items()}
    spans = {"supF(2) to (5)": f"{several.min():.1%} to {several.max():.1%}"}
    return row | {"supF(1)": cells.pop("supF(1)")} | spans | cells


def covered(res, dates, changes=None):
    """Return the shares of the true dates, and of the true changes, that intervals hold."""
    found, table = res.break_conf_int(), res.changes()
    hits = [np.mean((found["lower"] <= dates) & (dates <= found["upper"]))]
    if changes is not None:
        hits.append(np.mean((table["lower"] <= changes) & (changes <= table["upper"])))
    return hits


def power(n, q, kind):
    (rng, row), found, coverage = start(1, n, q, kind), [], []
    for seed in range(POWER_TRIALS[n]):
        small = fit(*simulate(rng, n, q, kind, 1)[:2], 1, seed=seed)
        k = fit(*simulate(rng, n, q, kind, 3)[:2], "sequential", seed=seed).k
        weak = rejects(small, tests=["supF", "UDmax"])
        found.append([*weak[["supF(1)", "supF(2)", "UDmax"]], k > 1, k == 3, k > 3])
    dates = np.searchsorted(np.arange(n) * 3 // n, [1, 2])
    for _ in range(COVERAGE_TRIALS):
        df, formula, coef = simulate(rng, n, q, kind, 3)
        coverage.append(covered(fit(df, formula, 3), dates, np.diff(coef, axis=0).ravel()))
    names = ["1 sd: supF(1)", "supF(2)", "UDmax", "3 sd: UDmax", "Sequential k=3", "... k>3"]
    names += ["Dates covered", "Changes covered"]
    shares = [*np.mean(found, axis=0), *np.mean(coverage, axis=0)]
    return row | {name: f"{share:.0%}" for name, share in zip(names, shares, strict=True)}


def awkward_data(rng, name, n, jump):
    """Return a frame, formula and axis whose intercept rises by ``jump`` half way along."""
    t, x = np.arange(n), rng.normal(size=n)
    kind = next((each for each in ERRORS if name.endswith(each)), "independent")
    noise, formula, along = errors(rng, kind, np.column_stack([t, x])), "y ~ x", "t"
    if name.startswith("panel"):
        t = t // 5
        noise = (noise[t] + rng.normal(size=n)) / np.sqrt(2)
    elif name.startswith("trend"):
        x = t / n
    elif name.startswith("threshold"):
        x, along = rng.permutation(n), "x"
    elif name.startswith("mean"):
        x, formula = np.zeros(n), "y ~ 1"
    df = pd.DataFrame({"x": x, "t": t})
    middle = (df[along].max() + 1) // 2
    y = noise + jump * (df[along].to_numpy() >= middle)
    if name.startswith("lagged"):
        y, formula = lfilter([1], [1, -0.5], y), "y ~ lag(y)"
    return df.assign(y=y).set_index("t"), formula, along, middle


AWKWARD = [
    ("trend, AR(1) 0.5", 120),
    ("trend, independent", 1500),
    ("threshold, AR(1) 0.5", 120),
    ("panel of 5, AR(1) 0.5", 300),
    ("lagged y, independent", 120),
    ("mean, AR(1) 0.9", 120),
    ("mean, variance shift", 1000),
    ("slope, variance in x", 2000),
]


def awkward(name, n):
    rng, rows, coverage = np.random.default_rng([2027, 2, AWKWARD.index((name, n))]), [], []
    for seed in range(FEW_TRIALS):
        df, formula, along, _ = awkward_data(rng, name, n, 0)
        res = fit(df, formula, 1, along=along, seed=seed)
        rows.append(res.break_tests(tests="UDmax").iloc[0])
        df, formula, along, middle = awkward_data(rng, name, n, 3)
        coverage += covered(fit(df, formula, 2, along=along), middle)
    table = pd.DataFrame(rows)
    return {
        "Design and errors": name,
        "Rows": f"{n:,}",
        "Bootstrapped": f"{table['method'].str.startswith('bootstrap').mean():.0%}",
        "UDmax rejects": f"{(table['pvalue'] <= 0.05).mean():.1%}",
        "Date covered": f"{np.mean(coverage):.0%}",
    }


SHAPES = {
    "mean, by 1 sd": ("y ~ 1", lambda x, t: 1.0),
    "slope, by 1 sd": ("y ~ x", lambda x, t: x),
    "slope, by 3 sd": ("y ~ x", lambda x, t: 3 * x),
    "trend, by 0.1 sd a row, with no jump": ("y ~ t", lambda x, t: 0.1 * (t - 60)),
}


def shapes(name):
    rng, t = np.random.default_rng([2027, 3, list(SHAPES).index(name)]), np.arange(120)
    (formula, change), hits = SHAPES[name], {"local": [], "regime": []}
    for _ in range(COVERAGE_TRIALS):
        x, noise = rng.normal(size=(2, 120))
        df = pd.DataFrame({"x": x, "y": (t >= 60) * change(x, t) + noise}).rename_axis("t")
        res = fit(df, formula, 2)
        for moments, each in hits.items():
            found = res.break_conf_int(moments=moments).iloc[0]
            each.append(found["lower"] <= 60 <= found["upper"])
    shares = {f'`moments="{key}"`': f"{np.mean(each):.0%}" for key, each in hits.items()}
    return {"What changes": name} | shares


STUDIES = {
    "size": (size, CASES),
    "power": (power, CASES),
    "awkward": (awkward, AWKWARD),
    "shapes": (shapes, [(name,) for name in SHAPES]),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or STUDIES:
        study, cases = STUDIES[part]
        publish(f"break {part}", [study(*case) for case in cases])
