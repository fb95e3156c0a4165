"""From ``shared`` and ``coef_bounds``, in the user's terms, to restrictions."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from segreg.data.design import Design
from segreg.errors import InfeasibleError, OptionError, between, suggest
from segreg.kernels.arrays import Bools
from segreg.problem.restrictions import Restrictions


def read_shared(design: Design, shared: object) -> Bools:
    """Return which columns of x have one coefficient for all regimes."""
    names = [] if shared is None else [shared] if isinstance(shared, str) else shared
    if not isinstance(names, Iterable):
        raise OptionError(f"shared={shared!r} must be a list of terms.")
    marked = np.zeros(design.x.shape[1], dtype=bool)
    for name in names:
        marked[_columns(design, name, "shared")] = True
    return marked


def read_restrictions(design: Design, k: int, shared: Bools, bounds: object) -> Restrictions | None:
    """Return the restrictions on ``k`` regimes, or None if there are none."""
    if not isinstance(bounds, Mapping | None):
        raise OptionError(f"coef_bounds={bounds!r} must be a dict such as {{'x': (0, None)}}.")
    q = len(shared)
    unit = np.eye(k * q).reshape(k, q, k * q)
    rows = list((unit[1:] - unit[:-1])[:, shared].reshape(-1, k * q))
    limits = [(0.0, 0.0)] * len(rows)
    for name, pair in (bounds or {}).items():
        regimes, term = list(range(k)), name
        if name not in design.encoder.terms and (
            match := re.fullmatch(r"(.+)\[(\d+)\]", str(name))
        ):
            regimes, term = [int(match[2])], match[1]
            if regimes[0] >= k:
                raise OptionError(f"coef_bounds has {name!r}, but the regimes are 0 to {k - 1}.")
        picked = unit[regimes][:, _columns(design, term, "coef_bounds")].reshape(-1, k * q)
        rows += list(picked)
        limits += [_read_pair(name, pair)] * len(picked)
    if not rows:
        return None
    lower, upper = np.transpose(limits)
    return design.scaling.restrict(np.array(rows), lower, upper)


def _columns(design: Design, name: object, argument: str) -> list[int]:
    """Return the columns of a coefficient's name, or of a whole term such as a categorical."""
    terms = design.encoder.terms
    if name in terms:
        return [terms.index(str(name))]
    bare = [re.sub(r"(?<=[\w)])\[[^\]]*\]", "", term).replace(" ", "") for term in terms]
    found = [i for i, term in enumerate(bare) if term == str(name).replace(" ", "").strip("`")]
    if not found:
        known = [*terms, *(term.text for term in design.encoder.formula.by_entity)]
        raise OptionError(f"{argument} names {name!r}, which is not a term. {suggest(name, known)}")
    return found


def _read_pair(name: object, pair: object) -> tuple[float, float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise OptionError(f"coef_bounds[{name!r}] must be a pair (lower, upper), not {pair!r}.")
    lower, upper = (
        default if value is None else between(f"coef_bounds[{name!r}]", value, -math.inf, math.inf)
        for value, default in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if lower > upper or lower == math.inf or upper == -math.inf:
        raise InfeasibleError(
            f"coef_bounds[{name!r}]={pair!r} is infeasible: no value lies between."
        )
    return lower, upper
