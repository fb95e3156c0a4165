"""One small fit of every kind, whose names would break a careless report."""

from functools import cache

import numpy as np
import pandas as pd

import segreg

AWKWARD = {
    "x": "a_b & <c> 50%",
    "z": "[x]^{~}\\$#",
    "y": "<y> | *z*",
    "time": "=t_1 & <b>",
    "firm": "<i>firm_$",
    "weight": "{w}--%",
}
PLAIN = {role: role for role in AWKWARD}
CLUSTERS = {"structure": "clusters", "method": "heuristic"}
KINDS = {
    "segments": {"k": "auto", "weights": "weight"},
    "known breaks": {"k": 2, "breaks": [1990]},
    "shared": {"k": 2, "shared": "z"},
    "quantile": {"k": 2, "loss": segreg.Quantile(0.4)},
    "tube": {"k": 2, "loss": "max"},
    "threshold": {"k": 2, "along": "x"},
    "continuous": {"k": 2, "structure": "continuous", "along": "x"},
    "recurring": {"k": 2, "structure": segreg.Recurring(2)},
    "panel": {"k": 2, "group": "firm"},
    "effects": {"k": 2, "group": "firm"},
    "clusters": {"k": 2, **CLUSTERS},
    "groups": {"k": 2, "group": "firm", **CLUSTERS},
    "outliers": {"k": 2, "structure": "clusters", "loss": segreg.Tube(outliers=1)},
    "norm": {"k": 1, "distance": "l2"},
    "box": {"k": 1, "loss": "absolute", "method": "milp"},
    "many": {"k": 2, "by": "firm"},
}


@cache
def fitted(kind, *, awkward=True):
    names, rng, options = AWKWARD if awkward else PLAIN, np.random.default_rng(4), KINDS[kind]
    firms = [f"{names['firm']} {i}" for i in range(4 if {"group", "by"} & options.keys() else 1)]
    index = pd.MultiIndex.from_product([firms, range(1960, 2020)], names=["firm", "time"])
    df = pd.DataFrame(rng.normal(size=(len(index), 3)), index, ["x", "z", "y"]).reset_index()
    df["y"] = 0.4 * df["y"] + df["z"] + np.where(df["time"] < 1990, df["x"], 4 - df["x"])
    df["weight"] = rng.uniform(1, 2, len(df))
    df.loc[df.index[180:] if kind == "many" else 7, "y"] = np.nan
    df = df.rename(columns=names).set_index(names["time"])
    options = {
        key: names[value] if key in ("weights", "shared", "along", "group", "by") else value
        for key, value in options.items()
    }
    formula = "`{y}` ~ `{x}` + `{z}`" + " + C(`{firm}`)" * (kind == "effects")
    call = segreg.fit_many if kind == "many" else segreg.fit
    return call(df, formula.format(**names), **options)


def documents(*, awkward=True):
    """Return every summary and table, by name."""
    fits = {kind: fitted(kind, awkward=awkward) for kind in KINDS}
    found = {"many": fits.pop("many").summary()}
    found |= {f"{kind} summary": res.summary() for kind, res in fits.items()}
    found |= {f"{kind} table": res.table() for kind, res in fits.items()}
    named = zip((AWKWARD if awkward else PLAIN).values(), fits.values(), strict=False)
    return found | {"comparison": segreg.compare(dict(named))}
