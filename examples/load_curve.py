"""Fit a building's heating and cooling curve, then choose the cheapest temperatures on it."""

import linopy
import numpy as np
import pandas as pd

import segreg

rng = np.random.default_rng(1)
temp = rng.uniform(0, 34, 400)
load = 20 + 1.5 * np.maximum(15 - temp, 0) + 2.5 * np.maximum(temp - 22, 0)
readings = pd.DataFrame({"temp": temp, "load": load + rng.normal(size=400)})
res = segreg.fit(
    readings,
    "load ~ temp",
    k=3,
    structure="continuous",
    along="temp",
    coef_bounds={"temp[1]": (0, 0)},  # neither heating nor cooling
)
print(res.table())

# Four test runs must average 27 degrees, and power costs more on some days.
price = pd.Series([0.10, 0.30, 0.25, 0.12], pd.Index(["Mon", "Tue", "Wed", "Thu"], name="day"))
m = linopy.Model()
setting = m.add_variables(5, 33, [price.index], name="setting")
m.add_constraints(setting.sum() == 27 * len(price))
power = res.to_linopy(m, {"temp": setting})
m.add_objective((power * price).sum())
m.solve(solver_name="highs", output_flag=False)
print(pd.DataFrame({"temp": setting.solution, "load": power.solution}, price.index).round(1))
