"""Every method, on every loss and norm distance that it accepts, against brute force."""

from itertools import product

import norm_oracles as brute
import numpy as np
import pandas as pd
import pytest

import segreg

N = 6
DISTANCES = {"l1": "l1", "linf": "linf", "block": segreg.BlockNorm(brute.HEXAGON)}
DISTANCES |= {"l2": "l2", "l3": segreg.LpNorm(3)}
LOSSES = {
    "squares": ("squares", [1, 1, 1, 1, 1, 1], 2),
    "absolute": ("absolute", [1, 1, 1, 1, 1, 1], 1),
    "max": ("max", [0, 0, 0, 0, 0, 1], 1),
    "kcentrum": (segreg.KCentrum(3), [0, 0, 0, 1, 1, 1], 1),
    "centdian": (segreg.Centdian(0.4), [0.4, 0.4, 0.4, 0.4, 0.4, 1], 1),
    "outlier": (segreg.Tube(outliers=1), [0, 0, 0, 0, 1, 0], 1),
    "trimmed": (segreg.Trimmed(5), [1, 1, 1, 1, 1, 0], 2),
    "median": ("median", [0, 0, 1, 0, 0, 0], 1),
    "bumpy": (segreg.OWA([1, 0, 2, 3, 0, 1]), [1, 0, 2, 3, 0, 1], 1),
    "range": ("range", [-1, 0, 0, 0, 0, 1], 1),
}
METHODS = ["auto", "native", "milp", "row_generation", "column_generation", "heuristic"]


def check_every_method(points, k, loss, distance, optimum):
    df, (spec, ranks, power) = pd.DataFrame(points, columns=["x", "y"]), LOSSES[loss]
    problem = {"structure": "clusters", "loss": spec, "distance": DISTANCES[distance]}
    curved = distance in brute.DUAL_POWERS
    for method in METHODS:
        if method == "milp" and curved and k > 1 and loss != "absolute":
            continue  # tangent cuts on 64 vertices take seconds
        try:
            res = segreg.fit(df, "y ~ x", k, **problem, method=method)
        except segreg.OptionError as error:
            assert "Use method=" in str(error)  # noqa: PT017
            assert method not in ("auto", "heuristic", "milp") or (curved and loss == "range")
            continue
        planes = res.hyperplanes.to_numpy()[res.labels]
        misses = planes[:, 0] + (planes[:, 1:] * points).sum(axis=1)
        distances = np.sort(np.abs(misses) / brute.dual(distance, planes[:, 1:]))
        assert res.objective == pytest.approx(distances**power @ ranks, abs=1e-9)
        assert res.bound <= optimum * (1 + 1e-6) + 1e-9, method
        if res.method == "heuristic":
            assert loss in ("bumpy", "range") or res.objective <= optimum * (1 + 1e-5)
        elif curved:
            assert res.gap < 0.01, method
        else:
            assert res.status == "optimal", method


@pytest.mark.parametrize(
    ("loss", "distance"),
    [
        *product(LOSSES, ["l1", "linf", "l2"]),
        *product(["squares", "kcentrum", "median"], ["block", "l3"]),
    ],
)
def test_one_line(loss, distance):
    seed = [list(LOSSES).index(loss), list(DISTANCES).index(distance)]
    points = np.random.default_rng(seed).normal(size=(N, 2)) * [1, 1.5]
    check_every_method(
        points, 1, loss, distance, brute.best_line(points, distance, *LOSSES[loss][1:])
    )


@pytest.mark.parametrize(
    ("loss", "distance"),
    [
        *product(list(LOSSES)[:7], ["l1"]),
        *product(["absolute", "max", "trimmed"], ["linf"]),
        ("squares", "block"),
        *product(["squares", "absolute"], ["l2"]),
        ("absolute", "l3"),
    ],
)
def test_two_lines(loss, distance):
    seed = [2, list(LOSSES).index(loss), list(DISTANCES).index(distance)]
    points, (_, ranks, power) = np.random.default_rng(seed).normal(size=(N, 2)), LOSSES[loss]
    if distance in brute.VERTICES:
        head = np.trim_zeros(np.array(ranks, float), "b")
        inner = {"ranks": None if head.min() == 1 else head, "power": power}
        optimum = brute.best_two_lines(points, distance, len(head), **inner)
    else:
        optimum = brute.best_two_round_lines(points, distance, power)
    check_every_method(points, 2, loss, distance, optimum)
