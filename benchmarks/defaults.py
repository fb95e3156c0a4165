"""Do the default choice of k and the default intervals mislead? python -m benchmarks.defaults."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import segreg
from benchmarks.harness import publish
from benchmarks.simulate import ERRORS, simulate

TRIALS = {120: 1000, 500: 400, 8760: 100}


def study(case):
    n, q, kind = case
    rng = np.random.default_rng([2027, n, q, ERRORS.index(kind)])
    outcomes = []
    for _ in range(TRIALS[n]):
        stable = simulate(rng, n, q, kind, 0)[:2]
        df, formula, coef = simulate(rng, n, q, kind, 3)
        res = segreg.fit(df, formula, threads=1)
        three = res if res.k == 3 else segreg.fit(df, formula, 3, threads=1)
        textbook = segreg.fit(df, formula, breaks=three.breaks, cov_type="nonrobust")
        covered = [
            (interval[0] <= coef.ravel()) & (coef.ravel() <= interval[1])
            for interval in (three.conf_int(), textbook.conf_int())
        ]
        chosen = [segreg.fit(*stable, rule, threads=1).k == 1 for rule in ("auto", "bic")]
        outcomes.append([*chosen, res.k == 3, *covered[0].to_numpy().reshape(3, q).mean(axis=0),
                         covered[1].mean()])  # fmt: skip
    auto, bic, found, *terms, plain = np.mean(outcomes, axis=0)
    shares = {
        "No break: k=1": auto,
        "... by BIC": bic,
        "Two breaks: k=3": found,
        "Coverage": np.mean(terms),
        "... of the worst term": min(terms),
        "... nonrobust": plain,
    }
    row = {"Rows": f"{n:,}", "Coefficients": q, "Errors": kind}
    return row | {name: f"{share:.0%}" for name, share in shares.items()}


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        publish("defaults", list(pool.map(study, product(TRIALS, (1, 3), ERRORS))))
