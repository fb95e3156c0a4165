"""Least squares for several regimes at once, under linear constraints on the coefficients."""

import numpy as np
from scipy import linalg, optimize

from segreg.errors import InfeasibleError
from segreg.kernels.arrays import Floats
from segreg.problem.restrictions import Restrictions
from segreg.search.least_squares import LeastSquares


def least_distance(matrix: Floats, rhs: Floats) -> Floats | None:
    """Return the shortest z with ``matrix @ z >= rhs``, or None if there is none.

    It is read off the residual of a non-negative least-squares problem (Lawson and Hanson).
    """
    if len(rhs) == 0 or rhs.max() <= 0:
        return np.zeros(matrix.shape[1])
    lengths = np.maximum(np.linalg.norm(matrix, axis=1), 1e-300)
    scale = (rhs / lengths).max()
    system = np.vstack([matrix.T, rhs / scale]) / lengths
    system /= np.linalg.norm(system, axis=0)
    target = np.append(np.zeros(matrix.shape[1]), 1.0)
    residual = system @ optimize.nnls(system, target, maxiter=50 * len(rhs))[0] - target
    return -scale * residual[:-1] / residual[-1] if residual[-1] < -1e-14 else None


class Polyhedron:
    """The coefficients ``origin + span @ u`` with ``matrix @ u >= rhs``: no equality is left."""

    def __init__(self, restrictions: Restrictions) -> None:
        self.restrictions = restrictions
        rows, rhs, equal = restrictions.matrix, restrictions.rhs, restrictions.equal
        self.origin: np.ndarray = np.zeros(rows.shape[1])
        self.span = np.eye(rows.shape[1])
        if equal.any():
            self.origin = np.linalg.lstsq(rows[equal], rhs[equal], rcond=1e-13)[0]
            self.span = linalg.null_space(rows[equal], rcond=1e-13)
        matrix, rhs = rows[~equal] @ self.span, (rhs - rows @ self.origin)[~equal]
        moving = np.abs(matrix).max(axis=1, initial=0) > 1e-13
        self.matrix, self.rhs = matrix[moving], rhs[moving]
        inside = least_distance(self.matrix, self.rhs - 1e-13 * np.abs(self.rhs))
        if inside is None or not restrictions.hold(self.origin + self.span @ inside):
            raise InfeasibleError(
                "The model is infeasible: its constraints on the coefficients contradict each "
                "other. Remove or loosen one."
            )
        self.inside = self.origin + self.span @ inside

    def nearest(self, coef: Floats) -> Floats:
        """Return the allowed coefficients that are nearest to ``coef``."""
        start = self.span.T @ (coef.ravel() - self.origin)
        move = least_distance(self.matrix, self.rhs - self.matrix @ start)
        point = self.inside if move is None else self.origin + self.span @ (start + move)
        return np.reshape(point, coef.shape)

    def least_squares(self, fits: list[LeastSquares]) -> tuple[Floats | None, float]:
        """Return the best coefficients, and a lower bound on their loss.

        Constraints on a direction that the rows do not determine are left out. If the answer
        then breaks one, there is only the bound.
        """
        blocks = np.array([fit.factor for fit in fits])
        k, q, _ = blocks.shape
        system = (blocks[..., :-1] @ self.span.reshape(k, q, -1)).reshape(k * q, -1)
        target = (
            blocks[..., -1] - (blocks[..., :-1] @ self.origin.reshape(k, q, 1))[..., 0]
        ).ravel()
        left, values, right = np.linalg.svd(system, full_matrices=False)
        rank = int(np.sum(values > 1e-11 * values.max(initial=0)))
        root, projected = right[:rank].T / values[:rank], target @ left[:, :rank]
        known = np.abs(self.matrix @ right[rank:].T).max(axis=1, initial=0) < 1e-9
        matrix = self.matrix[known] @ root
        move = least_distance(matrix, self.rhs[known] - matrix @ projected)
        if move is None:
            return None, sum(fit.ssr for fit in fits)
        inner = root @ (projected + move)
        loss = sum(fit.ssr for fit in fits) + float(np.sum((target - system @ inner) ** 2))
        coef = (self.origin + self.span @ inner).reshape(k, q)
        return coef if self.restrictions.hold(coef, 1e-11) else None, loss
