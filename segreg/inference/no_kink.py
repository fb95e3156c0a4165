"""The test of a straight line against a kink at an unknown place."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from segreg.errors import DataError
from segreg.inference.break_tests import Tester, Verdict
from segreg.inference.sample import Sample
from segreg.kernels.arrays import Floats

_PLACES = 60
_DRAWN_ROWS = 1000
_FEWEST_DATES = 8
_MOST_CORRELATION = 0.97


@dataclass(frozen=True)
class KinkTester(Tester):
    """A bootstrap test, since a knot that does not exist leaves the F statistic no usual law."""

    def no_kink(self, sample: Sample, axis: Floats, roots: Floats, trimming: float) -> Verdict:
        """Test a sample whose rows lie at ``axis``, and have been multiplied by ``roots``."""
        if sample.dates < _FEWEST_DATES or sample.n < sample.q + 4:
            raise DataError(
                f"A test for a kink needs {_FEWEST_DATES} dates and {sample.q + 4} rows, but "
                f"there are {sample.dates} and {sample.n}."
            )
        best = max(_hinges(sample, axis, roots, trimming), key=lambda h: abs(h @ sample.residuals))
        statistic = float(_statistics(sample, best[None], sample.residuals[None])[0])
        rng = np.random.default_rng(self.options.seed)
        if sample.n > (most := max(_DRAWN_ROWS, 30 * sample.q)):
            # The statistic's law depends only on how the rows spread, which a subset keeps.
            rows = np.sort(rng.choice(sample.n, most, replace=False))
            sample, axis, roots = sample.take(rows), axis[rows], roots[rows]
        hinges = np.array(list(_hinges(sample, axis, roots, trimming)))
        drawn = [_statistics(sample, hinges, y) for y in sample.resample(self.draws, rng)]
        return self._from_draws(statistic, np.concatenate(drawn))


def _hinges(sample: Sample, axis: Floats, roots: Floats, trimming: float) -> Iterator[Floats]:
    """Yield what a kink at each of some places adds to the regressors, with length 1."""
    found = False
    for place in np.unique(np.quantile(axis, np.linspace(trimming, 1 - trimming, _PLACES))):
        hinge = np.maximum(axis - place, 0.0) * roots
        new = hinge - sample.basis @ (hinge @ sample.basis)
        if new @ new > 1e-14 * (hinge @ hinge):
            found = True
            yield new / np.sqrt(new @ new)
    if not found:
        raise DataError(
            f"With trimming={trimming:g}, no kink adds anything to the formula's terms. The axis "
            "needs at least 3 distinct values among the rows that are left."
        )


def _statistics(sample: Sample, hinges: Floats, residuals: Floats) -> Floats:
    """Return the robust F statistic of the best kink, for each row of straight-line residuals."""
    pulls = residuals @ hinges.T
    best = np.abs(pulls).argmax(axis=1)
    pull, hinge = pulls[np.arange(len(best)), best], hinges[best]
    room = np.maximum(1 - np.square(sample.basis).sum(axis=1) - hinge**2, 1e-3)
    scores = hinge * (residuals - pull[:, None] * hinge) / np.sqrt(room)
    order = np.argsort(sample.times, kind="stable")
    firsts = np.flatnonzero(np.diff(sample.times[order], prepend=-1))
    scores = np.add.reduceat(scores[:, order], firsts, axis=1)
    squares = np.maximum(np.square(scores).sum(axis=1), sample.problem.resolution**2)
    slope = ((scores[:, 1:] * scores[:, :-1]).sum(axis=1) / squares).clip(-0.5, _MOST_CORRELATION)
    return pull**2 / squares * (1 - slope) / (1 + slope)  # over an AR(1)'s long-run variance
