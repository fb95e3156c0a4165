"""Find where a regression changes, at the proven optimum. Start with ``segreg.fit``."""

from segreg.api.fit import fit
from segreg.api.model import Model
from segreg.errors import (
    DataError,
    FormulaError,
    OptionError,
    RowOrderWarning,
    SegregError,
    SegregWarning,
)
from segreg.results.base import Results
from segreg.results.segments import SegmentResults

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "FormulaError",
    "Model",
    "OptionError",
    "Results",
    "RowOrderWarning",
    "SegmentResults",
    "SegregError",
    "SegregWarning",
    "fit",
]
