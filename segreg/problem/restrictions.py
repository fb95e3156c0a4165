"""Linear constraints on the coefficients."""

from dataclasses import dataclass

import numpy as np

from segreg.kernels.arrays import Bools, Floats

TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Restrictions:
    """``matrix @ coef.ravel() >= rhs``, with equality in the rows marked ``equal``.

    Coefficients are in inner units, and each row's largest entry has size 1.
    """

    matrix: Floats
    rhs: Floats
    equal: Bools

    @classmethod
    def between(cls, matrix: Floats, lower: Floats, upper: Floats) -> "Restrictions | None":
        """Return ``lower <= matrix @ coef.ravel() <= upper``, or None if that says nothing."""
        equal = lower == upper
        rows = np.vstack([matrix, -matrix])
        rhs = np.concatenate([lower, np.where(equal, -np.inf, -upper)])
        sizes = np.abs(rows).max(axis=1, initial=0)
        equal = np.append(equal, np.zeros_like(equal))
        said = np.where(sizes > 0, rhs > -np.inf, (rhs > 0) | (equal & (rhs < 0)))
        sizes = np.where(sizes > 0, sizes, np.abs(rhs))[said]
        return (
            cls(rows[said] / sizes[:, None], rhs[said] / sizes, equal[said]) if said.any() else None
        )

    def joined(self, other: "Restrictions | None") -> "Restrictions":
        """Return these rows and the other's."""
        if other is None:
            return self
        matrix, rhs = np.vstack([self.matrix, other.matrix]), np.append(self.rhs, other.rhs)
        return Restrictions(matrix, rhs, np.append(self.equal, other.equal))

    def inequalities(self) -> tuple[Floats, Floats]:
        """Return ``(matrix, rhs)`` with each equality as two rows."""
        matrix = np.vstack([self.matrix, -self.matrix[self.equal]])
        return matrix, np.append(self.rhs, -self.rhs[self.equal])

    def hold(self, coef: Floats, tolerance: float = TOLERANCE) -> bool:
        """Return whether these coefficients meet every row."""
        slack, scale = (
            self.matrix @ coef.ravel() - self.rhs,
            np.abs(self.matrix) @ np.abs(coef.ravel()),
        )
        return bool((np.where(self.equal, np.abs(slack), -slack) <= tolerance * (1 + scale)).all())

    def snap(self, coef: Floats) -> Floats:
        """Return coefficients that meet exactly the plain bounds which they nearly meet."""
        flat = coef.ravel().copy()
        for row in np.flatnonzero(np.count_nonzero(self.matrix, axis=1) == 1):
            column = np.abs(self.matrix[row]).argmax()
            sign, rhs = self.matrix[row, column], self.rhs[row]
            if self.equal[row] or sign * flat[column] < rhs + 1e-14:
                flat[column] = sign * rhs + 0.0
        return flat.reshape(coef.shape)

    def are_symmetric(self, k: int) -> bool:
        """Return whether renumbering the regimes leaves them as they are."""

        def rows(order: np.ndarray) -> set[bytes]:
            matrix, rhs = self.inequalities()
            blocks = matrix.reshape(len(rhs), k, -1)[:, order].reshape(len(rhs), -1)
            return {row.tobytes() for row in np.column_stack([blocks, rhs]).round(13) + 0.0}

        same = np.arange(k)
        return rows(same) == rows(np.roll(same, 1)) == rows(np.append(same[1::-1], same[2:]))
