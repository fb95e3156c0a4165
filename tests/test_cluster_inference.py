"""The choice of the number of clusters, and their bootstrap."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import segreg


def draw(count, n=150, gap=10.0, errors=None, seed=0):
    rng = np.random.default_rng(seed)
    truth, x = np.arange(n) % count, rng.uniform(0, 10, n)
    noise = (errors or stats.norm()).rvs(n, random_state=rng)
    return pd.DataFrame({"x": x, "y": gap * truth + x + noise, "truth": truth})


def fit(df, k="auto", formula="y ~ x", **arguments):
    arguments = {"structure": "clusters", "method": "heuristic", "max_k": 4, **arguments}
    return segreg.fit(df, formula, k, **arguments)


def text(res, **arguments):
    return " ".join(str(res.summary(**arguments)).split())


@pytest.mark.parametrize("loss", ["squares", "absolute", segreg.Quantile(0.3)])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_planted_lines_are_counted(count, loss):
    res = fit(draw(count), loss=loss)
    assert res.k == count == res.selection["auto"].idxmin() == res.selection["chosen"].idxmax()
    assert res.selection.loc[count, "objective"] == res.objective


@pytest.mark.parametrize("errors", [stats.expon(), stats.t(2), stats.cauchy(), stats.poisson(1)])
def test_one_line_with_awkward_errors_stays_one(errors):
    df = draw(1, 400, errors=errors)
    assert fit(df.assign(y=(df.y - df.x).round(9))).k == 1


@pytest.mark.parametrize(
    ("change", "count"),
    [
        (lambda df: df.counts.mask(df.index == 0, df.counts.mean()), 1),
        (lambda df: np.log1p(df.counts), 1),
        (lambda df: (df.y + 3) * (df.index % 2), 2),
        (lambda df: df.counts.mask(df.index % 3 == 0, 9999), 2),
    ],
    ids=["imputed", "log counts", "half zeros", "a far code"],
)
def test_tied_responses_do_not_get_a_cluster_each(change, count):
    df = draw(1, 400)
    df["counts"] = np.random.default_rng(0).poisson(1 + 0.2 * df.x).astype(float)
    assert fit(df.assign(y=change(df))).k == count


@pytest.mark.parametrize("share", [0.1, 0.01, 0])
def test_a_tight_cluster_does_not_split_a_noisy_one(share):
    df = draw(2, 300)
    assert fit(df.assign(y=df.y.where(df.truth == 1, df.x + share * (df.y - df.x)))).k == 2


def test_groups_are_counted_where_rows_overlap():
    df = draw(2, 600, gap=1.5).assign(g=np.arange(600) % 20)
    assert (fit(df).k, fit(df, group="g").k) == (1, 2)
    assert "most that the rows allow" in text(fit(df, group="truth"))


def test_exact_lines_end_the_choice():
    df = draw(2, errors=stats.randint(0, 1))
    assert fit(df).selection["chosen"].tolist() == [False, True]
    assert fit(df.assign(y=3.0)).selection["chosen"].tolist() == [True]


def test_the_likelihood_is_that_of_its_parameters_in_the_users_units():
    df = draw(2, gap=5, errors=stats.gamma(3))
    res = fit(df, 2)
    at, design = res._trials[0].mixture.parameters, res._design
    misses = (
        df.y.to_numpy()[:, None] - np.vander(df.x, 2, True) @ design.scaling.outer_coef(at.coef).T
    )
    scales, skew = np.exp(at.scales) * design.scaling.y_scale, np.exp(at.skew)
    density = stats.t(np.exp(at.tails)).logpdf(misses / scales / skew ** np.sign(misses))
    density += at.shares + np.log(2 / (skew + 1 / skew) / scales)
    assert res.selection.loc[2, "loglik"] == pytest.approx(special.logsumexp(density, axis=1).sum())
    assert skew > 1.3
    assert fit(df * 1e6, 2).bic == pytest.approx(res.bic + 300 * np.log(1e6), abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "max"}, "k cannot be chosen for clusters with the loss max"),
        ({"distance": "l2"}, "with the distance l2"),
        ({"k": "lwz"}, "is for segments"),
        ({"shared": "x"}, "k cannot be chosen with shared"),
    ],
)
def test_what_cannot_choose_k_is_refused(arguments, message):
    with pytest.raises(segreg.OptionError, match=message):
        fit(draw(2), **arguments)


def test_a_time_limit_keeps_a_fit():
    res = fit(draw(2), time_limit=0)
    assert res.k == 1
    assert "stopped before it tried k=1" in text(res)


def test_far_clusters_have_the_errors_of_separate_regressions():
    df = draw(2, 300)
    res = fit(df, 2)
    assert "summary(bootstrap=True)" in text(res)
    alone = [smf.ols("y ~ x", part).fit(cov_type="HC1").bse for _, part in df.groupby("truth")]
    np.testing.assert_allclose(res.bse, np.ravel(alone), rtol=0.2)
    assert "std err" in text(res)
    assert res.t_test("Intercept[1] = Intercept[0]").pvalue < 1e-9
    assert res.t_test("x[1] = x[0]").pvalue > 0.01


def test_large_tables_resample_fewer_rows_and_scale_down():
    df = draw(1, 12_000)
    alone = smf.quantreg("y ~ x", df).fit().bse
    np.testing.assert_allclose(fit(df, 1, loss="absolute").bse, alone, rtol=0.25)


def test_groups_are_resampled_whole():
    df = draw(2, 600).assign(g=np.arange(600) % 60)
    df["y"] += np.random.default_rng(1).normal(size=60)[df.g]
    alone = [
        smf.ols("y ~ x", part).fit(cov_type="cluster", cov_kwds={"groups": part.g}).bse
        for _, part in df.groupby("truth")
    ]
    np.testing.assert_allclose(fit(df, 2, group="g").bse, np.ravel(alone), rtol=0.2)


def test_a_shared_term_has_the_error_of_one_regression_with_dummies():
    df = draw(2, 100)
    joint = smf.ols("y ~ 0 + C(truth) + x", df).fit(cov_type="HC1").bse
    np.testing.assert_allclose(fit(df, 2, shared="x").bse, joint, rtol=0.2)


@pytest.mark.parametrize(
    ("df", "arguments", "reason"),
    [
        (draw(1, 600), {}, "overlap so much"),
        (draw(2, 20), {}, "needs 15 rows"),
        (draw(2), {"group": "truth"}, "needs 10 groups"),
        (draw(2, 40), {"coef_bounds": {"x": (None, 0.5)}}, "a constraint binds"),
        (draw(3), {"min_size": 70}, "min_size binds"),
        (draw(2, errors=stats.randint(0, 1)), {}, "the fit is exact"),
        (draw(2, errors=stats.poisson(0.5)), {"loss": "absolute"}, "tied on the fit"),
    ],
)
def test_no_errors_where_none_are_valid(df, arguments, reason):
    res = fit(df, 2, **arguments)
    assert reason in text(res, bootstrap=True)
    assert res.bse.isna().all()


def test_a_tiny_cluster_and_a_rare_dummy_lose_only_their_own_errors():
    df = draw(2).assign(rare=lambda df: 1.0 * (df.index < 2))
    df.loc[7, "y"] = 1e4
    errors = fit(df, 3, "y ~ x + rare").bse
    assert list(errors.dropna().index) == ["Intercept[0]", "x[0]", "Intercept[1]", "x[1]"]
