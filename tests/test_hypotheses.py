"""Hypotheses written as equations."""

import numpy as np
import pytest
from oracles import series

import segreg


@pytest.fixture(scope="module")
def res():
    return segreg.fit(series()[0], "y ~ x1", 3)


@pytest.mark.parametrize(
    ("text", "matrix", "values"),
    [
        ("x1[0] = -1", [[0, 1, 0, 0, 0, 0]], [-1]),
        ("2 * x1[0] - x1[1] / 4 == 1e-3", [[0, 2, 0, -0.25, 0, 0]], [1e-3]),
        ("x1[0] = x1[1] = x1[2]", [[0, 1, 0, -1, 0, 0], [0, 0, 0, 1, 0, -1]], [0, 0]),
        ("(x1[0] = 1), Intercept[2]", [[0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0]], [1, 0]),
    ],
)
def test_equations_give_the_textbook_statistic(res, text, matrix, values):
    matrix = np.array(matrix)
    miss = matrix @ res.params.to_numpy() - values
    expected = miss @ np.linalg.solve(matrix @ res.cov_params().to_numpy() @ matrix.T, miss)
    assert res.wald_test(text, use_f=False).statistic == pytest.approx(expected)


def test_units_do_not_change_a_joint_test(res):
    text = "x1[0] = x1[1], Intercept[0] = Intercept[1]"
    large = segreg.fit(series()[0].eval("x1 = x1 * 1e9"), "y ~ x1", 3)
    assert large.wald_test(text).statistic == pytest.approx(res.wald_test(text).statistic)


@pytest.mark.parametrize(
    "hypothesis", ["b1 = 0", "", "x1[0] * x1[1] = 0", "x1[0] > 0", [[0, 1], [1]], [np.nan] * 6]
)
def test_what_is_not_a_linear_equation_is_refused(res, hypothesis):
    with pytest.raises(segreg.OptionError, match="cannot be read"):
        res.t_test(hypothesis)
