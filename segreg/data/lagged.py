"""Telling that a column was made by shifting another, which shows the rows to be in time order."""

import numpy as np
import pandas as pd

_LONGEST_LAG = 60
_COMPARED_ROWS = 200


def is_lagged(values: pd.Index, frame: pd.DataFrame) -> bool:
    """Return whether ``values`` repeat a numeric column of the frame some rows later."""
    head = values[:_COMPARED_ROWS].to_numpy(float)
    columns = frame.iloc[:_COMPARED_ROWS].select_dtypes("number", "timedelta")
    others = columns.to_numpy(float, na_value=np.nan)
    others = others[:, ~np.isclose(others, head[:, None], 0, 0, equal_nan=True).all(axis=0)]
    return any(
        np.isclose(others[:-lag], head[lag:, None], 0, 0, equal_nan=True).all(axis=0).any()
        for lag in range(1, min(_LONGEST_LAG, len(head) // 2) + 1)
    )
