"""Covariances of least-squares coefficients, regime by regime, given the breaks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from segreg.errors import DataError, OptionError, one_of, suggest, whole
from segreg.inference.influence import Influence
from segreg.inference.regimes import Regime
from segreg.kernels.arrays import Floats, Ints

DEFAULT = "prewhitened"
CLUSTER = "cluster"
_KEYWORDS = {
    CLUSTER: ("use_correction", "maxlags"),
    DEFAULT: (),
    "nonrobust": ("pooled",),
    **dict.fromkeys(("HC0", "HC1", "HC2", "HC3"), ()),
    "HAC": ("maxlags", "kernel", "use_correction"),
}
_MOST_CORRELATION = 0.99
_POOLING_DATES = 200  # a regime this long trusts its own autocorrelation as much as the others'
_FEWEST_DATES = 4


def read_cov_type(
    cov_type: object, cov_kwds: object, known: Mapping[str, tuple[str, ...]]
) -> tuple[str, dict[str, Any]]:
    """Return a covariance's name and keywords, if ``known`` lists them."""
    spellings = {name.lower(): name for name in known}
    name = one_of("cov_type", spellings.get(str(cov_type).lower(), cov_type), known)
    if not isinstance(cov_kwds, Mapping | None):
        raise OptionError(f"cov_kwds={cov_kwds!r} must be a dict.")
    keywords = dict(cov_kwds or {})
    for key in keywords.keys() - known[name]:
        hint = suggest(key, known[name]) if known[name] else "It takes none."
        raise OptionError(f"cov_type={name!r} has no keyword {key!r}. {hint}")
    return name, keywords


@dataclass(frozen=True, eq=False)
class Spread:
    """The uncertainty of one regime's coefficients, in inner units.

    Attributes
    ----------
    df
        Degrees of freedom of the t distribution; infinite for the normal one.
    reason
        Why ``covariance`` is NaN, if it is.
    """

    covariance: Floats
    df: float
    reason: str | None = None

    @classmethod
    def unknown(cls, q: int, reason: str) -> "Spread":
        """Return the absence of a valid covariance."""
        return cls(np.full((q, q), np.nan), math.nan, reason)

    def by_regime(self, k: int) -> list["Spread"]:
        """Return each regime's part of the spread of all ``k`` regimes' coefficients."""
        q = len(self.covariance) // k
        blocks = self.covariance.reshape(k, q, k, q)
        return [replace(self, covariance=blocks[j, :, j]) for j in range(k)]


@dataclass(frozen=True)
class Estimator:
    """A ``cov_type`` with its ``cov_kwds``, and each row's group if it needs them.

    Unless the user ``asked`` for it, a result may strengthen it where the residuals call for that.
    """

    name: str
    keywords: Mapping[str, Any]
    groups: Ints | None = field(default=None, compare=False)
    asked: bool = True

    @classmethod
    def read(
        cls,
        cov_type: object,
        cov_kwds: object,
        times: Ints | None,
        groups: Ints | None = None,
        *,
        effects: bool = False,
    ) -> "Estimator":
        """Check the user's arguments; ``times`` is None if the order of time is unknown."""
        usual = CLUSTER if effects or (groups is not None and groups.any()) else DEFAULT
        name, keywords = read_cov_type(usual if cov_type is None else cov_type, cov_kwds, _KEYWORDS)
        if name == CLUSTER and groups is None:
            raise OptionError(f"cov_type={name!r} needs the entities, as in group='firm'.")
        if effects and name not in (CLUSTER, "nonrobust"):
            raise OptionError(
                f"cov_type={name!r} does not go with entity effects. Use 'cluster' or 'nonrobust'."
            )
        if "maxlags" in keywords:
            whole("maxlags", keywords["maxlags"], 0)
            if name == CLUSTER and times is None:
                raise DataError(
                    "maxlags follows time, so the dates must be in the index or along=."
                )
        if name == "HAC":
            if "maxlags" not in keywords:
                raise OptionError(
                    "cov_type='HAC' needs a lag length, as in cov_kwds={'maxlags': 4}."
                )
            if not callable(keywords.get("kernel")):
                one_of("kernel", keywords.get("kernel", "bartlett"), ("bartlett", "uniform"))
            if times is None or times.max() + 1 < len(times):
                raise DataError(
                    "cov_type='HAC' follows time, which needs one row per date, with the dates "
                    "in the index or in along=. The default cov_type allows repeated dates."
                )
        asked = cov_type is not None or bool(keywords)
        return cls(name, keywords, groups if effects or name == CLUSTER else None, asked)

    def __str__(self) -> str:
        if "maxlags" in self.keywords:
            return f"{self.name}, {self.keywords['maxlags']} lags"
        pooled = ", pooled" if self.keywords.get("pooled") else ""
        return "prewhitened HAC" if self.name == DEFAULT else self.name + pooled

    def estimate(self, regimes: list[Regime], resolution: float) -> list[Spread]:
        """Return each regime's covariance, or the reason that it has none."""
        q = len(regimes[0].fit.identified)
        spreads, usable = {}, {}
        for j, regime in enumerate(regimes):
            dates = np.count_nonzero(np.bincount(regime.times))
            if regime.spare < 1 or regime.basis.size == 0:
                spreads[j] = Spread.unknown(q, "there are no rows to spare")
            elif regime.variance * regime.spare <= len(regime.rows) * resolution**2:
                spreads[j] = Spread.unknown(q, "the fit is exact")
            elif self.name == DEFAULT and dates < _FEWEST_DATES:
                reason = f"the default cov_type needs {_FEWEST_DATES} distinct dates"
                spreads[j] = Spread.unknown(q, reason)
            else:
                usable[j] = regime
        estimates = self._in_basis(list(usable.values()), regimes) if usable else []
        for (j, regime), (matrix, df) in zip(usable.items(), estimates, strict=True):
            spreads[j] = Spread(regime.fit.root @ matrix @ regime.fit.root.T, df)
            if math.isnan(df):
                spreads[j] = Spread.unknown(q, "one group or date decides the fit")
        return [spreads[j] for j in range(len(regimes))]

    def of_panel(self, influence: Influence, combinations: Floats) -> tuple[Floats, Floats]:
        """Return the covariance of all coefficients, and the df of some combinations of them."""
        if self.name != CLUSTER:
            variance = influence.errors @ influence.errors / influence.spare
            df = np.full(len(combinations), float(influence.spare))
            return variance * influence.loadings @ influence.loadings.T, df
        owners, times, between = influence.owners, influence.times, influence.between
        corrected = bool(self.keywords.get("use_correction", True))
        pulls = influence.pulls(owners, 0 if between is None else len(between), corrected=corrected)
        pulls = pulls if between is None else pulls + between
        matrix, df = pulls.T @ pulls, influence.df(owners, combinations)
        if (lags := self.keywords.get("maxlags")) is None:
            return matrix, df
        from statsmodels.stats.sandwich_covariance import S_hac_simple

        by_date = S_hac_simple(influence.pulls(times, corrected=corrected), nlags=lags)
        by_date_df = influence.df(times, combinations) / (1 + 2 * lags / 3)
        return matrix + by_date, np.minimum(df, np.maximum(by_date_df, 1))

    def _in_basis(self, regimes: list[Regime], every: list[Regime]) -> list[tuple[Floats, float]]:
        if self.groups is not None:
            pulls = [regime.influence(self.groups) for regime in regimes]
            found = [self.of_panel(each, np.eye(len(each.loadings))) for each in pulls]
            return [(matrix, float(df.min())) for matrix, df in found]
        if self.name == DEFAULT:
            return _prewhitened(regimes)
        if self.keywords.get("pooled"):
            spare = sum(regime.spare for regime in every)
            variance = sum(regime.fit.ssr for regime in every) / spare
            return [(variance * np.eye(regime.basis.shape[1]), spare) for regime in regimes]
        return [self._from_statsmodels(regime) for regime in regimes]

    def _from_statsmodels(self, regime: Regime) -> tuple[Floats, float]:
        from statsmodels.regression.linear_model import OLS

        basis, errors = regime.basis, regime.residuals
        if self.name == "HAC":  # a threshold's regimes take turns, so others' dates stay empty
            dates = regime.times - regime.times.min()
            basis, errors = np.zeros((dates.max() + 1, basis.shape[1])), np.zeros(dates.max() + 1)
            basis[dates], errors[dates] = regime.basis, regime.residuals
        keywords = {key: value for key, value in self.keywords.items() if key != "pooled"}
        fitted = OLS(errors, basis, hasconst=False).fit(cov_type=self.name, cov_kwds=keywords)
        return fitted.cov_params(), regime.spare if fitted.use_t else math.inf


def _prewhitened(regimes: list[Regime]) -> list[tuple[Floats, float]]:
    """Return HAC covariances after AR(1) prewhitening of each coefficient's scores.

    A short regime cannot tell its own autocorrelation, so it borrows the others'. The degrees
    of freedom allow for the noise in that estimate and in the kernel's.
    """
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    scores = [regime.scores(regime.unshrunk(regime.residuals)) for regime in regimes]
    own = np.zeros((len(regimes), len(regimes[0].fit.identified)))
    dates = np.zeros_like(own)
    for j, (regime, each) in enumerate(zip(regimes, scores, strict=True)):
        lagged = np.einsum("ij,ij->j", each[1:], each[:-1])
        slope = lagged / np.maximum(np.einsum("ij,ij->j", each, each), 1e-300)
        own[j, regime.fit.identified] = slope + (1 + 4 * slope) / len(each)  # less its bias
        dates[j, regime.fit.identified] = len(each)
    pooled = (own * dates).sum(axis=0) / np.maximum(dates.sum(axis=0), 1)
    slopes = (dates * own + _POOLING_DATES * pooled) / (dates + _POOLING_DATES)

    estimates = []
    for regime, each, all_slopes in zip(regimes, scores, slopes, strict=True):
        slope = all_slopes[regime.fit.identified].clip(-0.5, _MOST_CORRELATION)
        count = len(each)
        lags = int(np.clip(count ** (1 / 3) - 2, 0, 24))
        whitened = np.vstack([each[0] * np.sqrt(1 - slope**2), each[1:] - slope * each[:-1]])
        meat = S_hac_simple(whitened, nlags=lags)
        evidence = min(dates.max(axis=1).sum(), count + _POOLING_DATES)
        noise = (1 + 2 * lags / 3) / min(count - 1, regime.spare)
        noise += 2 * (1 + slope.max()) / (1 - slope.max()) / evidence
        estimates.append((meat / np.outer(1 - slope, 1 - slope), max(1 / noise, 1.0)))
    return estimates
