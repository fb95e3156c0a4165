"""Simulate the table of limit distributions that segreg ships: python -m benchmarks.limits.

As in Bai and Perron's tables, Brownian motion is a Gaussian walk of 1,000 steps. The tests of
one break are cheap, and the tests of one more break need their far tail, so they get more draws.
"""

import numba
import numpy as np

from segreg.inference import limits

SEED, STEPS = 2027, 1000
DRAWS, ONE_BREAK_DRAWS, BATCH = 20_000, 200_000, 50
_UNIT = 2.0**20  # gains are held as integers, whose maximum vectorises


def bridges(rng, count):
    """Return (count, coefficients, STEPS + 1) random walks that are tied to 0 at both ends."""
    steps = rng.standard_normal((count, limits.MOST_COEFFICIENTS, STEPS), np.float32)
    walks = np.zeros((*steps.shape[:2], STEPS + 1), np.float32)
    np.cumsum(steps - steps.mean(axis=2, keepdims=True), axis=2, out=walks[:, :, 1:])
    return walks


@numba.njit(fastmath=True, error_model="numpy")
def best_gains(walks, sizes, most):
    """Return the most loss that m + 1 breaks save, as [q - 1, trimming, m], for one draw."""
    n = walks.shape[1] - 1
    squares = np.zeros((n + 1, n + 1), np.float32)
    inverse = (_UNIT / np.maximum(np.arange(n, -1, -1), 1)).astype(np.float32)
    best = np.zeros((len(sizes), most.max() + 1, n + 1), np.int32)
    gains, found = np.zeros(n + 1, np.int32), np.zeros((len(walks), len(sizes), most.max()))
    for q, walk in enumerate(walks):
        for end in range(sizes[0], n + 1):
            row, scale = squares[end], inverse[n - end :]
            for start in range(np.uint64(end - sizes[0] + 1)):
                row[start] += (walk[end] - walk[start]) * (walk[end] - walk[start])
                gains[start] = np.int32(row[start] * scale[start])
            for i, size in enumerate(sizes):
                best[i, 0, end] = gains[0]
                if n - size < end < n:
                    continue
                for m in range(1, min(most[i] + (end == n), end // size)):
                    before, top = best[i, m - 1], np.int32(0)
                    for start in range(np.uint64(m * size), np.uint64(end - size + 1)):
                        top = max(top, np.int32(before[start] + gains[start]))
                    best[i, m, end] = top
        found[q] = best[:, 1:, n] / _UNIT
    return found


def one_break(walks, sizes):
    """Return supF, aveF and expF as [test, trimming, draw, q - 1]."""
    dates = np.arange(1, STEPS, dtype=np.float32)
    path = walks[:, :, 1:-1] ** 2 / (dates * (1 - dates / STEPS))
    for q in range(1, path.shape[1]):
        path[:, q] += path[:, q - 1]
    raised, found = np.exp(path / 2), []
    for size in sizes:
        kept = np.s_[:, :, size - 1 : STEPS - size]
        found.append([path[kept].max(2), path[kept].mean(2), np.log(raised[kept].mean(2))])
    return np.swapaxes(found, 0, 1)


def simulate(draws, one_break_draws):
    """Return {name: quantiles as [q - 1, tail]}."""
    rng = np.random.default_rng(SEED)
    sizes = np.array([round(trimming * STEPS) for trimming in limits.TRIMMINGS])
    most = np.array([limits.most_breaks(trimming) for trimming in limits.TRIMMINGS])
    batches = [one_break(bridges(rng, BATCH), sizes) for _ in range(one_break_draws // BATCH)]
    single = np.concatenate(batches, axis=2)
    gains = np.array([best_gains(bridges(rng, 1)[0], sizes, most) for _ in range(draws)])
    table = {}
    for i, trimming in enumerate(limits.TRIMMINGS):
        tests = zip(("supF", "aveF", "expF"), single[:, i], strict=True)
        samples = {limits.key(test): values for test, values in tests}
        sups = np.moveaxis(gains[:, :, i] / np.arange(1, most.max() + 1), 2, 0)
        for m in range(2, most[i] + 1):
            samples[limits.key("supF", m)] = sups[m - 1]
            samples[limits.key("UDmax", m)] = sups[:m].max(axis=0)
            for alpha in limits.LEVELS:
                critical = np.quantile(sups[:m], 1 - alpha, axis=1)
                each = [limits.weighted_max(sups[:m, :, q], c) for q, c in enumerate(critical.T)]
                samples[limits.key("WDmax", m, alpha)] = np.transpose(each)
        for name, values in samples.items():
            table[f"{trimming:g} {name}"] = np.quantile(values, 1 - np.array(limits.TAILS), 0).T
    return table


if __name__ == "__main__":
    made = simulate(DRAWS, ONE_BREAK_DRAWS)
    thousandths = np.round(1000 * np.array(list(made.values()))).astype(np.int32)
    np.savez_compressed(limits.TABLE, names=list(made), thousandths=thousandths)
