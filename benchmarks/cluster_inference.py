"""Simulations for clusters: python -m benchmarks.cluster_inference [choice] [coverage].

No figure depends on the clock. The fits use method="heuristic", which skips the proof.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import segreg
from benchmarks.harness import publish

ERRORS = {
    "normal": stats.norm(),
    "t(3)": stats.t(3),
    "Cauchy": stats.cauchy(),
    "exponential": stats.expon(-1),
    "lognormal": stats.lognorm(1, -np.exp(0.5)),
    "uniform": stats.uniform(-2, 4),
}
LINES = {
    "one line": [(0, 1)],
    "two apart": [(0, 1), (10, 2)],
    "two crossing": [(0, 3), (15, 0)],
    "three apart": [(0, 1), (8, 1.5), (18, 2)],
    "two, 4 sd apart": [(0, 1), (4, 1)],
    "two, 3 sd apart": [(0, 1), (3, 1)],
    "two, 2 sd apart": [(0, 1), (2, 1)],
}
CHOICES = [
    *((lines, "normal", 200, "squares") for lines in list(LINES)[:5]),
    *(("one line", errors, 200, "squares") for errors in list(ERRORS)[1:]),
    ("one line", "normal", 25, "squares"),
    ("one line", "lognormal", 2000, "squares"),
    ("one line", "exponential", 200, "absolute"),
    ("three apart", "t(3)", 200, "absolute"),
]
COVERAGES = [  # with the rows per group
    ("two apart", "normal", 200, "squares", 1),
    ("two apart", "exponential", 50, "squares", 1),
    ("three apart", "normal", 200, "squares", 1),
    ("two crossing", "normal", 400, "squares", 1),
    ("two, 3 sd apart", "normal", 400, "squares", 1),
    ("two, 2 sd apart", "normal", 400, "squares", 1),
    ("two apart", "normal", 300, "squares", 10),
    ("two apart", "t(3)", 100, "absolute", 1),
    ("two apart", "normal", 100, segreg.Quantile(0.25), 1),
]


def draw(lines, errors, n, seed, rows=1):
    """Return lines over x in [0, 10]. With several ``rows`` a group, they share half the noise."""
    rng = np.random.default_rng([5, n, seed])
    group = np.arange(n) // rows
    coef = np.array(LINES[lines], float)[rng.integers(len(LINES[lines]), size=n)[group]]
    x, noise = rng.uniform(0, 10, n), ERRORS[errors].rvs(n, random_state=rng)
    if rows > 1:
        noise = (noise + rng.normal(size=n)[group]) / 2**0.5
    return pd.DataFrame({"x": x, "y": coef[:, 0] + coef[:, 1] * x + noise, "g": group})


def fit(df, k, **arguments):
    return segreg.fit(df, "y ~ x", k, structure="clusters", method="heuristic", **arguments)


def choice(lines, errors, n, loss):
    trials = 30 if n < 1000 else 15
    ks = [fit(draw(lines, errors, n, seed), "auto", loss=loss).k for seed in range(trials)]
    case = {"Lines": lines, "Errors": errors, "Rows": n, "Loss": loss}
    return {**case, "Right k": f"{ks.count(len(LINES[lines]))} of {trials}"}


def coverage(lines, errors, n, loss, size, trials=40):
    truth, hits = np.array(LINES[lines], float), []
    if loss != "squares":
        truth[:, 0] += ERRORS[errors].ppf(getattr(loss, "tau", 0.5))
    for seed in range(trials):
        df, group = draw(lines, errors, n, seed, size), "g" if size > 1 else None
        ends = fit(df, len(truth), loss=loss, group=group).conf_int().to_numpy().reshape(-1, 2, 2)
        if lines == "two crossing":  # equally high at the mean, so their order is open
            ends = ends[np.argsort(ends[:, 0, 0])]
        inside = (ends[..., 0] <= truth) & (truth <= ends[..., 1])
        hits += inside[~np.isnan(ends[..., 0])].tolist()
    return {
        "Lines": lines,
        "Errors": errors,
        "Rows": f"{n // size} groups of {size}" if size > 1 else n,
        "Loss": loss if isinstance(loss, str) else f"Quantile({loss.tau})",
        "Intervals given": f"{len(hits)} of {trials * truth.size}",
        "Covering": f"{np.mean(hits):.0%}" if hits else "",
    }


STUDIES = {"choice": (choice, CHOICES), "coverage": (coverage, COVERAGES)}

if __name__ == "__main__":
    for part in sys.argv[1:] or STUDIES:
        study, cases = STUDIES[part]
        publish(f"cluster-{part}", [study(*case) for case in cases])
