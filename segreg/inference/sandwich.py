"""The covariances that break tests and intervals can use. See docs/inference-formulas.md."""

import math
from dataclasses import dataclass

import numpy as np

from segreg.errors import OptionError, one_of, whole
from segreg.inference.covariance import DEFAULT, read_cov_type
from segreg.inference.sample import Sample
from segreg.inference.stack import Runs, Stack
from segreg.kernels.arrays import Floats

_KEYWORDS = {
    DEFAULT: (),
    "nonrobust": ("pooled", "use_correction", "convention"),
    "HC0": ("use_correction",),
    "HAC": ("kernel", "maxlags", "prewhite", "use_correction", "convention"),
}
_MOST_CORRELATION = 0.97


@dataclass(frozen=True)
class Sandwich:
    """A ``cov_type`` with its ``cov_kwds``, for all regimes of a ``Stack`` at once."""

    name: str = DEFAULT
    pooled: bool = False
    use_correction: bool = False
    kernel: str = "qs"
    maxlags: int | None = None
    prewhite: bool = False
    convention: str | None = None

    @classmethod
    def read(cls, cov_type: object, cov_kwds: object) -> "Sandwich":
        """Check the user's arguments. HAC is Bai and Perron's, or with ``maxlags`` Newey-West."""
        name, given = read_cov_type(DEFAULT if cov_type is None else cov_type, cov_kwds, _KEYWORDS)
        for key, value in given.items():
            if key in ("pooled", "use_correction", "prewhite") and value not in (True, False):
                raise OptionError(f"{key}={value!r} must be True or False.")
        lags = given.get("maxlags")
        automatic = name == "HAC" and lags is None
        kernel = given.get("kernel", "qs" if automatic else "bartlett")
        convention = given.get("convention")
        if convention is not None:
            one_of("convention", convention, ["mbreaks", *["sandwich"] * (name == "HAC")])
        return cls(
            name,
            bool(given.get("pooled", False)),
            bool(given.get("use_correction", automatic)),
            one_of("kernel", kernel, ("qs", "bartlett")),
            None if lags is None else whole("maxlags", lags, 0),
            bool(given.get("prewhite", automatic)),
            convention,
        )

    def __str__(self) -> str:
        if self.name == "HAC":
            width = "automatic bandwidth" if self.maxlags is None else f"{self.maxlags} lags"
            return f"HAC, {self.kernel}, {width}" + ", prewhitened" * self.prewhite
        return "prewhitened HAC" if self.name == DEFAULT else self.name + ", pooled" * self.pooled

    def fewest_rows(self, sample: Sample) -> int:
        """Return how many rows a regime needs for its covariance to have full rank."""
        if self.name in ("nonrobust", "HC0"):
            return sample.q + (not self.pooled)
        dates = max(2 * sample.q + 2 if self.prewhite else sample.q + 1, 4)
        return math.ceil(dates * sample.n / sample.dates)

    def estimate(self, stack: Stack) -> Floats:
        """Return the (regimes, q, q) covariances of the coefficients in the stack's basis."""
        if self.name == DEFAULT:
            return _prewhitened(stack)
        if self.name == "HAC":
            scores, runs = stack.scores(stack.residuals)
            parts = zip(np.split(scores, runs.starts[1:], axis=1), stack.factors, strict=True)
            return np.array([self._hac(s, factor @ stack.sample.to_user) for s, factor in parts])
        sizes = stack.runs.sizes
        divisors = np.maximum(sizes - self.use_correction * stack.ranks, 1)
        if self.name == "HC0":
            meat = stack.runs.gram(stack.basis * stack.residuals)
            return meat * (sizes / divisors)[:, None, None]
        variances = stack.ssr / divisors
        if self.pooled:
            variances = stack.pool(stack.ssr) / stack.pool(divisors)
        elif self.convention == "mbreaks":  # its inner regimes count the residual before them too
            extra = (stack.residuals[stack.runs.starts - 1] ** 2).reshape(stack.draws, -1)
            extra[:, [0, -1]] = 0.0
            variances += extra.ravel() / divisors
        return variances[:, None, None] * np.eye(len(stack.basis))

    def _hac(self, scores: Floats, to_user: Floats) -> Floats:
        """Return a kernel estimate from one regime's (q, dates) scores."""
        rank, dates = np.count_nonzero(to_user.any(axis=1)), scores.shape[1]
        colour = np.eye(len(scores))
        if dates < 3:
            return 0 * colour
        if self.prewhite:
            slopes = np.linalg.lstsq(scores[:, :-1].T, scores[:, 1:].T, rcond=1e-10)[0].T
            scores = scores[:, 1:] - slopes @ scores[:, :-1]
            colour = np.linalg.pinv(colour - slopes)
        count = scores.shape[1]
        width = self._bandwidth(to_user.T @ scores) if self.maxlags is None else self.maxlags + 1
        weights = np.zeros(2 * count)
        weights[1:count] = _KERNELS[self.kernel](np.arange(1, count) / width)
        ahead = np.fft.irfft(np.fft.rfft(scores, 2 * count) * np.fft.rfft(weights))[:, :count]
        lagged = scores @ ahead.T
        meat = colour @ (scores @ scores.T + lagged + lagged.T) @ colour.T
        spare = (dates if self.convention == "sandwich" else count) - rank
        return meat * (dates / max(spare, 1) if self.use_correction else 1.0)

    def _bandwidth(self, scores: Floats) -> float:
        """Return Andrews' bandwidth, from an AR(1) for each regressor's scores."""
        count = scores.shape[1]
        old, new = scores[:, :-1], scores[:, 1:]
        if self.convention == "sandwich":
            old, new = (each - each.mean(axis=1, keepdims=True) for each in (old, new))
        rho = (old * new).sum(axis=1) / np.maximum((old * old).sum(axis=1), 1e-300)
        variance = np.square(new - rho[:, None] * old).sum(axis=1)
        if not variance.any() or (np.abs(rho) == 1).any():
            return 1.0
        weights = (variance / variance.max()) ** 2 / (1 - rho) ** 4
        if self.kernel == "qs":
            alpha = np.average(4 * rho**2 / (1 - rho) ** 4, weights=weights)
            return max(1.3221 * float(alpha * count) ** (1 / 5), 1e-6)
        alpha = np.average(4 * rho**2 / (1 - rho**2) ** 2, weights=weights)
        return max(1.1447 * float(alpha * count) ** (1 / 3), 1e-6)


def _quadratic_spectral(distance: Floats) -> Floats:
    angle = 6 * np.pi * distance / 5
    return 3 * (np.sin(angle) / angle - np.cos(angle)) / angle**2


def _bartlett(distance: Floats) -> Floats:
    return np.maximum(1 - distance, 0.0)


_KERNELS = {"qs": _quadratic_spectral, "bartlett": _bartlett}


def _prewhitened(stack: Stack) -> Floats:
    """Return Bartlett estimates after AR(1) prewhitening, with one slope for all regimes.

    A slope per regime, or a full VAR, is so noisy in short regimes that tests lose their power.
    """
    room = 1 - np.einsum("ij,ij->j", stack.basis, stack.basis)
    errors = stack.residuals / np.sqrt(np.maximum(room, 1e-8))
    if room.min() < 1e-8:  # a row that is fitted exactly gets a typical residual
        typical = stack.runs.spread(np.sqrt(stack.ssr / stack.runs.sizes))
        errors = np.where(room < 1e-8, typical, errors)
    scores, runs = stack.scores(errors)
    previous = np.roll(scores, 1, axis=1)
    previous[:, runs.starts] = 0.0
    squares = runs.sums(scores**2)
    own = runs.sums(scores * previous) / np.maximum(squares, 1e-300)
    dates = runs.sizes * (squares > 0)
    unbiased = dates * own + (squares > 0) * (1 + 4 * own)
    slopes = (stack.pool(unbiased) / np.maximum(stack.pool(dates), 1)).clip(-0.5, _MOST_CORRELATION)
    scores -= runs.spread(slopes) * previous
    scores[:, runs.starts] *= np.sqrt(1 - slopes**2)
    lags = int(np.clip((stack.sample.dates / 6) ** (1 / 3) - 2, 0, 24))
    gains = 1 / (1 - slopes.T)
    return _newey_west(scores, runs, lags) * gains[:, :, None] * gains[:, None]


def _newey_west(scores: Floats, runs: Runs, lags: int) -> Floats:
    """Return each run's Bartlett estimate, as the cross-products of its moving sums."""
    if lags == 0:
        return runs.gram(scores)
    padded = np.insert(scores, np.repeat(runs.starts + runs.sizes, lags), 0.0, axis=1)
    totals = padded.cumsum(axis=1)
    padded[:, : lags + 1] = totals[:, : lags + 1]
    np.subtract(totals[:, lags + 1 :], totals[:, : -lags - 1], out=padded[:, lags + 1 :])
    return Runs(runs.sizes + lags).gram(padded) / (lags + 1)
