"""Compare the shipped table with Bai and Perron's: python -m benchmarks.critical_values."""

from pathlib import Path

import pandas as pd

from benchmarks.harness import publish
from segreg.inference import limits

PUBLISHED = Path(__file__).resolve().parents[2] / "shared/reference/bai_perron_critical_values.csv"


def ours(row):
    if row.test == "supF_next":
        law = limits.Limit.of(limits.key("supF"), row.trimming, row.q, int(row.k) + 1)
    else:
        breaks = int(row.k) if row.test == "supF" else min(limits.most_breaks(row.trimming), 5)
        law = limits.Limit.of(limits.key(row.test, breaks, row.level), row.trimming, row.q)
    return law.critical(row.level)


def compare(published):
    """Return the published values with ours, and the relative difference."""
    table = published.assign(ours=[ours(row) for row in published.itertuples()])
    return table.assign(error=table["ours"] / table["critical_value"] - 1)


def describe(name, errors):
    return {
        "Test": name.replace("supF_next", "supF(l+1\\|l)"),
        "Entries": f"{len(errors):,}",
        "Within 3%": f"{(errors.abs() <= 0.03).mean():.1%}",
        "Mean difference": f"{errors.mean():+.1%}",
        "Largest": f"{errors[errors.abs().idxmax()]:+.1%}",
    }


if __name__ == "__main__":
    usual = compare(pd.read_csv(PUBLISHED)).query("level >= 0.05")
    print(usual[usual["error"].abs() > 0.03].to_string())
    groups = [*usual.groupby("test", sort=False)["error"], ("all", usual["error"])]
    publish("critical values", [describe(*group) for group in groups])
