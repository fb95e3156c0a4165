"""What each method proves, by running it on a few rows: python -m benchmarks.support."""

import numpy as np
import pandas as pd

import segreg
from benchmarks.grid_cells import losses
from benchmarks.harness import publish
from segreg.solve.methods import NAMES

N = 9
PROBLEMS = {
    "segments": {"min_size": 3},
    "continuous": {"structure": "continuous", "along": "x", "min_size": 3},
    "recurring": {"structure": segreg.Recurring(2), "min_size": 2},
    "clusters": {"structure": "clusters"},
    "polyhedral": {"structure": "clusters", "distance": "l1"},
    "round": {"structure": "clusters", "distance": "l2"},
}


def verdict(df, **arguments):
    try:
        res = segreg.fit(df, "y ~ x", 2, **arguments)
    except segreg.OptionError:
        return "refused"
    if res.status != "feasible":
        return "proven" + " in a box" * (res.status != "optimal")
    return "bracketed" if res.bound > 0 else "no bound"


if __name__ == "__main__":
    df = pd.DataFrame(np.random.default_rng(5).normal(size=(N, 2)), columns=["x", "y"])
    for name, problem in PROBLEMS.items():
        alike = {}
        for label, loss in (
            losses(N) | {"Trimmed": segreg.Trimmed(N - 1), "Tube": segreg.Tube(outliers=1)}
        ).items():
            row = tuple(verdict(df.rename_axis("t"), **problem, loss=loss, method=m) for m in NAMES)
            alike.setdefault(row, []).append(label)
        rows = [
            {"Loss": ", ".join(labels)} | dict(zip(NAMES, row, strict=True))
            for row, labels in alike.items()
        ]
        publish(f"support {name}", rows)
