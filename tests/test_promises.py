"""What every fit keeps to, on a seeded sample of structures, losses and distances."""

import numpy as np
import pandas as pd
import pytest

import segreg

N = 14
STRUCTURES = {
    "segments": {},
    "threshold": {"along": "x"},
    "continuous": {"structure": "continuous", "along": "x"},
    "recurring": {"structure": segreg.Recurring(2)},
    "clusters": {"structure": "clusters"},
}
LOSSES = {
    "squares": ("squares", lambda e: (e**2).sum()),
    "absolute": ("absolute", np.sum),
    "max": ("max", np.max),
    "kcentrum": (segreg.KCentrum(4), lambda e: np.sort(e)[-4:].sum()),
    "centdian": (segreg.Centdian(0.5), lambda e: (e.sum() + e.max()) / 2),
    "trimmed": (segreg.Trimmed(N - 1), lambda e: (np.sort(e)[:-1] ** 2).sum()),
}
DUALS = {"vertical": None, "l1": np.inf, "l2": 2, "linf": 1}
CASES = [("continuous", "squares", "vertical")]
for number, loss in enumerate(LOSSES):
    CASES += [(list(STRUCTURES)[(0, 1, 3)[number % 3]], loss, "vertical")]
    CASES += [("clusters", loss, list(DUALS)[(number + turn) % 4]) for turn in (0, 2)]


@pytest.mark.parametrize(("structure", "loss", "distance"), CASES)
def test_promises(structure, loss, distance, capfd):
    rng = np.random.default_rng(CASES.index((structure, loss, distance)))
    df = pd.DataFrame(
        {"x": rng.normal(size=N + 1)}, pd.date_range("2021", periods=N + 1, name="day")
    )
    df["y"] = df["x"].abs() + (np.arange(N + 1) > 6) + 0.3 * rng.normal(size=N + 1)
    df.iloc[3, 1] = np.nan
    spec, value_of = LOSSES[loss]
    problem = {**STRUCTURES[structure], "loss": spec, "distance": distance}

    def fit(data, **search):
        return segreg.fit(data, "y ~ x", 2, **problem, **search)

    before, res = df.copy(), fit(df, threads=1)
    for each in (res, hurried := fit(df, time_limit=0)):  # checked, however short the search
        planes = each.hyperplanes.to_numpy()[each.labels]
        misses = np.abs(planes[:, 0] + (planes[:, 1:] * df.dropna().to_numpy()).sum(axis=1))
        norms = np.linalg.norm(planes[:, 1:], DUALS[distance], axis=1) if DUALS[distance] else 1
        assert each.objective == pytest.approx(value_of(misses / norms))
    assert hurried.bound <= res.objective * (1 + 1e-9)  # honest
    assert res.bound <= hurried.objective * (1 + 1e-6)
    assert res.status == "optimal" or structure == "recurring"

    shuffled = fit(df.sample(frac=1, random_state=1), threads=2)  # repeatable and invariant
    pd.testing.assert_frame_equal(shuffled.coef, res.coef, check_exact=True)
    moved = fit(df * [1e3 if distance == "vertical" else 1e-4, 1e-4] + [5, -2])
    assert moved.status == res.status
    assert value_of(moved.distances.to_numpy() * 1e4) == pytest.approx(res.objective, rel=1e-5)
    if loss in ("squares", "absolute"):  # other losses leave some rows free to go either way
        assert moved.labels.equals(res.labels)

    pd.testing.assert_frame_equal(df, before)  # clear
    assert "1 (missing values)" in str(res.summary())
    assert capfd.readouterr() == ("", "")
    with pytest.raises(segreg.DataError, match="'x'"):
        fit(df.assign(x=df["x"].where(df.index != df.index[5], np.inf)))
