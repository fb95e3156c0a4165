"""Find where a regression changes, at the proven optimum. Start with ``segreg.fit``."""

from segreg.api.compare import compare
from segreg.api.fit import fit
from segreg.api.many import fit_many
from segreg.api.model import Model
from segreg.api.plugin import Block, add_owa, add_regression
from segreg.errors import (
    DataError,
    FormulaError,
    InfeasibleError,
    OptionError,
    RowOrderWarning,
    SegregError,
    SegregWarning,
    SolverError,
)
from segreg.problem.catalogue import OWA, Centdian, KCentrum, Quantile, Trimmed, Tube
from segreg.problem.norms import BlockNorm, LpNorm
from segreg.problem.spells import Recurring
from segreg.results.base import Results
from segreg.results.clusters import ClusterResults
from segreg.results.continuous import ContinuousResults
from segreg.results.effects import EffectsResults
from segreg.results.many import ManyResults
from segreg.results.panels import PanelResults
from segreg.results.recurring import RecurringResults
from segreg.results.segments import SegmentResults

__version__ = "0.2.0"

__all__ = [
    "OWA",
    "Block",
    "BlockNorm",
    "Centdian",
    "ClusterResults",
    "ContinuousResults",
    "DataError",
    "EffectsResults",
    "FormulaError",
    "InfeasibleError",
    "KCentrum",
    "LpNorm",
    "ManyResults",
    "Model",
    "OptionError",
    "PanelResults",
    "Quantile",
    "Recurring",
    "RecurringResults",
    "Results",
    "RowOrderWarning",
    "SegmentResults",
    "SegregError",
    "SegregWarning",
    "SolverError",
    "Trimmed",
    "Tube",
    "add_owa",
    "add_regression",
    "compare",
    "fit",
    "fit_many",
]


def __getattr__(name: str) -> type:
    """Import the scikit-learn estimators only when they are asked for."""
    if name not in ("ClusterRegressor", "SegmentRegressor"):
        raise AttributeError(f"module 'segreg' has no attribute {name!r}")
    from segreg.api import estimators

    return getattr(estimators, name)
