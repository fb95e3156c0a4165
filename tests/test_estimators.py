"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import segreg


@pytest.mark.parametrize(
    "estimator",
    [segreg.SegmentRegressor(), segreg.ClusterRegressor(method="heuristic")],
    ids=lambda each: type(each).__name__,
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.fixture
def features():
    return pd.DataFrame(np.random.default_rng(1).normal(size=(240, 2)), columns=["a b", "y"])


def test_cross_validation_finds_a_threshold(features):
    y = np.where(features["y"] > 0.3, 5 - features["a b"], 2 * features["a b"])
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline(scaler, segreg.SegmentRegressor(along="y"))
    search = GridSearchCV(pipeline, {"segmentregressor__k": [1, 2]}).fit(features, y)
    assert search.best_params_ == {"segmentregressor__k": 2}
    assert search.best_score_ > 0.9


def test_later_rows_fall_in_the_last_regime(features):
    y = features["a b"] * np.where(features.index < 60, 1, -1)
    scores = cross_val_score(
        segreg.SegmentRegressor(k=2), features, y, cv=TimeSeriesSplit(2, test_size=40)
    )
    np.testing.assert_allclose(scores, 1)


def test_the_score_of_clusters_gains_nothing_from_noise(features):
    pipeline = make_pipeline(StandardScaler(), segreg.ClusterRegressor(k=3, method="heuristic"))
    noise = np.random.default_rng(2).normal(size=len(features))
    assert cross_val_score(pipeline, features, noise, cv=3).mean() < 0.05


@pytest.mark.parametrize("kind", [segreg.SegmentRegressor, segreg.ClusterRegressor])
def test_a_feature_that_a_regime_does_not_identify_counts_as_zero(kind):
    t = np.arange(24)
    x = np.column_stack([np.sin(t), (t < 8) & (t % 2 == 0), np.ones(24)])
    y = np.where(t < 12, 1 + 3 * x[:, 1], 20 + 2 * x[:, 0])
    model = kind(k=2).fit(x, y)
    assert model.results_.coef.isna().any(axis=None)
    np.testing.assert_allclose(model.predict_regimes(x)[t, model.labels_], y)
    assert np.isfinite(model.score(x, y))


def test_segments_refuse_clusters_of_which_none_is_the_last():
    x = np.arange(10.0)[:, None]
    with pytest.raises(segreg.OptionError, match="ClusterRegressor"):
        segreg.SegmentRegressor(2, structure="clusters").fit(x, x[:, 0])
