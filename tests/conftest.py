from pathlib import Path

import linopy
import pandas as pd
import pytest
from statsmodels.datasets import nile as nile_data

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and R's results on them, beside the checkout."""
    if not (SHARED / "reference").is_dir():
        pytest.skip("the folder ../shared, with the stored results of R, is absent")
    return SHARED


@pytest.fixture
def nile():
    data = nile_data.load_pandas().data
    return pd.DataFrame({"flow": data["volume"].to_numpy()}, pd.RangeIndex(1871, 1971, name="year"))


@pytest.fixture(params=["highs", "scip", "gurobi"])
def solver(request):
    if request.param == "gurobi":
        pytest.importorskip("gurobipy")
    return request.param


@pytest.fixture(params=["legacy", "v1"])
def semantics(request):
    with linopy.options as options:
        options.set_value(semantics=request.param)
        yield
