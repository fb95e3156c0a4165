"""A regression inside a larger model: buy capacity that covers demand on hot days in any regime."""

import linopy
import numpy as np
import pandas as pd

import segreg

HOT_DAYS = pd.DataFrame({"temp": [33.0, 36.0]}, pd.Index(["July", "August"], name="peak"))
PRICE = 0.02


def data(n):
    rng = np.random.default_rng(4)
    temp = rng.uniform(15, 30, n)
    demand = np.where(np.arange(n) % 2, 20 + 2 * temp, 25 + temp) + rng.uniform(-1, 1, n)
    return pd.DataFrame(
        {"temp": temp, "demand": demand}, pd.date_range("2024-06", periods=n, name="day")
    )


def plan(df):
    m = linopy.Model()
    block = segreg.add_regression(
        m, df, "demand ~ temp", k=2, structure="clusters", loss="max", name="demand"
    )
    capacity = m.add_variables(lower=0, name="capacity")
    m.add_constraints(capacity >= block.predict(HOT_DAYS) + block.loss)
    m.add_objective(block.loss + PRICE * capacity)
    m.solve(solver_name="highs", output_flag=False, mip_rel_gap=1e-7)
    return block.results(), float(capacity.solution)


if __name__ == "__main__":
    res, capacity = plan(data(30))
    print(res.summary(), f"Capacity: {capacity:.1f}", sep="\n\n")
