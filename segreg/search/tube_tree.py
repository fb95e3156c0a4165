"""The tube kernel's search tree."""

import math

import numpy as np

from segreg.kernels import tubes
from segreg.kernels.arrays import Ints
from segreg.search.clouds import Cloud, Tubes

_MOST_WORKING_ROWS = 6000
_DEEPEST = 1500


class TubeTree:
    """One resumable search for tubes narrower than its best."""

    def __init__(self, cloud: Cloud, k: int, seed: int) -> None:
        self._cloud, (views, size, n) = cloud, cloud.tables.shape
        rows = min(n, _MOST_WORKING_ROWS + 2 * cloud.outliers)
        depth = min(n + 2, _DEEPEST, 100 + 10 * k * size + cloud.outliers)
        self.state = tubes.Tree(
            table=cloud.tables,
            working=np.zeros((views, size, rows)),
            known=np.zeros(n, np.int64),
            rounding=1e-14 * np.abs(cloud.tables[:, -1]).max(axis=1).clip(1),
            tableaus=np.zeros((k + depth, size + 3, size)),
            residuals=np.zeros((k + depth, rows)),
            views=np.zeros(k + depth, np.int64),
            slots=np.zeros(k, np.int64),
            members=np.zeros((k + 1, rows + depth), np.int64),
            sizes=np.zeros(k + 1, np.int64),
            frames=np.zeros((depth, tubes.CHILDREN + k + views), np.int64),
            counts=np.array([0, -1, 0, cloud.outliers, seed], np.int64),
            levels=np.array([math.inf, math.inf, math.inf, 0.0, 0.5]),
            best=np.zeros((k, size - 1)),
            best_views=np.zeros(k, np.int64),
            scratch=np.zeros((3, max(rows, tubes.BLOCK, size, k + views))),
        )

    @property
    def best(self) -> Tubes:
        """The narrowest tubes that it has been given or has found."""
        coef = self._cloud.out_of_views(self.state.best, self.state.best_views)
        return Tubes(float(self.state.levels[tubes.BEST]), coef)

    @property
    def work(self) -> int:
        """The work done so far."""
        return int(self.state.counts[tubes.WORK])

    @property
    def proven(self) -> float:
        """The width that no tubes are below, once the tree is exhausted."""
        target, unresolved = self.state.levels[[tubes.TARGET, tubes.UNRESOLVED]]
        return max(float(min(target * (1 - 3e-8) - 1e-14, unresolved)), 0.0)

    @property
    def progress(self) -> float:
        """The share of the tree that is done, if all children of a node were equally large."""
        frames = self.state.frames[: max(self.state.counts[tubes.DEPTH], 0)]
        return float((frames[:, tubes.NEXT] - 1) @ np.cumprod(1 / frames[:, tubes.COUNT]))

    def restart(self, start: Tubes, rows: int, gap: float) -> None:
        """Begin a new tree from some tubes, with the ``rows`` farthest from them at hand."""
        state, distances = self.state, self._cloud.distances(start.coef)
        count = min(rows + self._cloud.outliers, state.working.shape[2])
        chosen: Ints = np.sort(np.argpartition(distances, -count)[-count:])
        state.known[:], state.sizes[:] = 0, 0
        state.known[chosen], state.working[..., :count] = 1, state.table[..., chosen]
        state.counts[[tubes.ROWS, tubes.DEPTH]] = count, -1
        state.counts[tubes.WORK] += 100_000 + len(distances) * (8 + start.coef.size // 2)
        state.levels[[tubes.TARGET, tubes.BEST, tubes.UNRESOLVED, tubes.GAP]] = *[math.inf] * 3, gap
        self.offer(start)

    def share_with(self, idle: "TubeTree") -> bool:
        """Hand the largest untried branches to an idle tree, if there are any."""
        frames, depth = self.state.frames, self.state.counts[tubes.DEPTH]
        waiting = np.flatnonzero(
            frames[: max(depth, 0), tubes.NEXT] < frames[: max(depth, 0), tubes.COUNT]
        )
        if len(waiting) == 0:
            return False
        for name, source, copy in zip(self.state._fields, self.state, idle.state, strict=True):
            used = len(self.state.slots) + depth if name == "residuals" else None
            if source is not copy:
                copy[:used] = source[:used]
        deeper = idle.state.frames[waiting[0] + 1 :]
        deeper[:, tubes.COUNT] = deeper[:, tubes.NEXT]
        frames[waiting[0], tubes.COUNT] = frames[waiting[0], tubes.NEXT]
        return True

    def offer(self, found: Tubes) -> None:
        """Take tubes as the ones to beat, if they are the best yet."""
        if found.width < self.state.levels[tubes.BEST]:
            self.state.levels[tubes.BEST] = found.width
            self.state.best[:], self.state.best_views[:] = self._cloud.into_views(found.coef)
            self.aim(found.width * (1 - self.state.levels[tubes.GAP]) - 1e-13)

    def aim(self, target: float) -> None:
        """Look only for tubes narrower than ``target``."""
        self.state.levels[tubes.TARGET] = min(self.state.levels[tubes.TARGET], target)
