"""Row generation, constraints and model building: python -m benchmarks.formulations."""

from functools import partial

import segreg
from benchmarks.harness import duration, publish, ratio, timed
from benchmarks.planes import planted_planes
from benchmarks.segments import planted

CAP = 30


def generation(n, d):
    df, formula, _, _ = planted_planes(n, 2, d, seed=7)
    fit = partial(segreg.fit, df, formula, 2, structure="clusters", loss="max", time_limit=CAP)
    seconds, res = timed(partial(fit, method="row_generation"))
    row = {"Rows": f"{n:,}", "d": d, "Row generation": duration(seconds), "Status": res.status}
    row |= {"Rows used": res.history["rows"].max(), "Full model": "", "Ratio": ""}
    if n <= 10_000:
        slower, full = timed(partial(fit, method="milp"), 1e-9)
        if not full.bound * (1 - 1e-6) <= res.objective <= full.objective * (1 + 1e-6):
            raise AssertionError(f"The two methods disagree at {n=}, {d=}")
        over = "over " * (full.status == "feasible")
        row |= {"Full model": over + duration(slower), "Ratio": over + ratio(slower / seconds)}
    return row


def constrained():
    for name, regimes in (("clear breaks", 3), ("no break", 1)):
        df, formula, _ = planted(1000, 3, regimes)
        lowest = segreg.fit(df, formula, 3).coef["x1"].min()
        df["y"] -= (lowest + 0.3) * df["x1"]
        yield (
            f"Slope >= 0, {name}",
            partial(segreg.fit, df, formula, 3, coef_bounds={"x1": (0, None)}),
        )
    df, formula, _ = planted(2000, 2, 3)
    df["z"] = planted(2000, 3, 1)[0]["x2"]
    yield "One shared term", partial(segreg.fit, df.eval("y = y + z"), "y ~ x1 + z", 3, shared="z")


def building(loss):
    df, formula, _, _ = planted_planes(10_000, 3, 2)
    row = {"Loss": f"`{loss}`"}
    for structure in ("segments", "clusters"):
        model = partial(segreg.Model, df, formula, 3, structure=structure, loss=loss)
        row[structure.title()] = duration(timed(lambda model=model: model().linopy, 1e-9)[0])
    return row


if __name__ == "__main__":
    publish("row generation", [generation(n, d) for d in (1, 2) for n in (1000, 10_000, 100_000)])
    runs = [(name, *timed(call)) for name, call in constrained()]
    publish(
        "constraints", [{"Case": n, "Time": duration(s), "Status": r.status} for n, s, r in runs]
    )
    publish("building", list(map(building, ["squares", "max", "median", segreg.KCentrum(100)])))
