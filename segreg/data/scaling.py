"""Moving between the user's units and the inner ones that the searches work in."""

from dataclasses import dataclass

import numpy as np

from segreg.kernels.arrays import Bools, Floats
from segreg.problem.restrictions import Restrictions

_SAMPLE = 1001


@dataclass(frozen=True, eq=False)
class Scaling:
    """An affine map of each column onto [-1, 1] that leaves the model the same.

    Attributes
    ----------
    constant
        The columns that add up to 1, as an intercept does. Without them nothing is shifted.
    flat
        The other columns that vary only in their last digits, and so count as constant.
    """

    x_origin: Floats
    x_scale: Floats
    y_origin: float
    y_scale: float
    constant: Bools
    flat: Bools

    @classmethod
    def of(cls, x: Floats, y: Floats, groups: list[slice]) -> "Scaling":
        """Choose the map for a design whose terms have the columns ``groups``."""
        constant = np.zeros(x.shape[1], dtype=bool)
        for group in groups:
            if (
                abs(x[0, group].sum() - 1) < 1e-12
                and np.abs(x[:, group].sum(axis=1) - 1).max() < 1e-12
            ):
                constant[group] = True
                break
        # One of the column's own values, so that subtracting it from an epoch is exact.
        stride = len(y) // _SAMPLE + 1
        sample = np.sort(np.column_stack([x[::stride], y[::stride]]), axis=0)
        origin = sample[len(sample) // 2] * np.append(~constant, True) * constant.any()
        high, low = np.append(x.max(axis=0), y.max()), np.append(x.min(axis=0), y.min())
        spread = np.maximum(high - origin, origin - low)
        level = np.maximum(np.abs(high), np.abs(low))
        flat = spread <= 4 * np.finfo(float).eps * level
        scale = np.where(flat, np.where(level > 0, level, 1.0), spread)
        x_scale = np.where(constant, 1.0, scale[:-1])
        return cls(origin[:-1], x_scale, float(origin[-1]), float(scale[-1]), constant, flat[:-1])

    @property
    def matrix(self) -> Floats:
        """The (q, q) matrix that, with ``offset``, takes inner coefficients to the user's."""
        shift = np.outer(self.constant, self.x_origin)
        return (np.eye(len(shift)) - shift) * (self.y_scale / self.x_scale)

    @property
    def offset(self) -> Floats:
        """The user's coefficients where the inner ones are 0."""
        return np.where(self.constant, self.y_origin, 0.0)

    @property
    def resolution(self) -> float:
        """The rounding level of y as the user holds it, in inner units."""
        return 2 * float(np.finfo(float).eps) * (1 + abs(self.y_origin) / self.y_scale)

    def inner_x(self, x: Floats) -> Floats:
        """Return regressors in inner units."""
        inner = np.subtract(x, self.x_origin, order="C")
        inner /= self.x_scale
        flat = inner[:, self.flat]
        inner[:, self.flat] = np.where(np.abs(flat) < 1e-14, 0.0, flat)
        return inner

    def inner_y(self, y: Floats) -> Floats:
        """Return responses in inner units."""
        return (y - self.y_origin) / self.y_scale

    def outer_x(self, x: Floats) -> Floats:
        """Return regressors in the user's units."""
        return x * self.x_scale + self.x_origin

    def outer_y(self, y: Floats) -> Floats:
        """Return responses in the user's units."""
        return y * self.y_scale + self.y_origin

    def restrict(self, matrix: Floats, lower: Floats, upper: Floats) -> Restrictions | None:
        """Return ``lower <= matrix @ coef.ravel() <= upper`` on the user's coefficients."""
        blocks = matrix.reshape(len(matrix), matrix.shape[1] // len(self.offset), len(self.offset))
        inner, shift = blocks @ self.matrix, (blocks @ self.offset).sum(axis=1)
        inner[np.abs(inner) < 1e-14 * (np.abs(blocks) @ np.abs(self.matrix))] = 0  # cancelled
        return Restrictions.between(inner.reshape(matrix.shape), lower - shift, upper - shift)

    def outer_coef(self, coef: Floats) -> Floats:
        """Return (k, q) coefficients in the user's units."""
        return coef @ self.matrix.T + self.offset
