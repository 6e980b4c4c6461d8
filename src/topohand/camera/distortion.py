"""Lens distortion, between ideal and real positions on the plane z = 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_WIDEST = 4.0
"""The tangent of 76 degrees. No calibration holds farther from the axis."""


@dataclass(frozen=True)
class Lens:
    coefficients: tuple[float, ...]
    """OpenCV's k1, k2, p1, p2, k3, k4, k5, k6; for a fisheye, its k1 to k4."""
    is_fisheye: bool

    def distort(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factor = self._radial((x * x + y * y).clip(1e-12, self._reach**2))
        dx, dy = self._tangential(x, y)
        return x * factor + dx, y * factor + dy

    def undistort(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radii = np.linspace(1e-6, self._reach, 4000)
        factors = self._radial(radii**2)
        ideal_x, ideal_y = x, y
        for _ in range(4):
            dx, dy = self._tangential(ideal_x, ideal_y)
            factor = np.interp(np.hypot(x - dx, y - dy), radii * factors, factors)
            ideal_x, ideal_y = (x - dx) / factor, (y - dy) / factor
        return ideal_x, ideal_y

    @cached_property
    def _reach(self) -> float:
        """The radius at which the polynomial turns back, and would show one pixel in two places."""
        radii = np.linspace(0.01, _WIDEST, 400)
        with np.errstate(all="ignore"):
            rises = np.diff(radii * self._radial(radii**2)) > 0
        return _WIDEST if rises.all() else float(radii[max(rises.argmin() - 1, 0)])

    def _radial(self, squared: np.ndarray) -> np.ndarray:
        if self.is_fisheye:
            angle = np.arctan(radius := np.sqrt(squared))
            return _series(self.coefficients, angle * angle) * angle / radius
        above, below = self.coefficients[:2] + self.coefficients[4:5], self.coefficients[5:]
        return _series(above, squared) / _series(below, squared)

    def _tangential(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray | float, ...]:
        p1, p2 = (*self.coefficients, 0.0, 0.0, 0.0, 0.0)[2:4]
        if self.is_fisheye or not (p1 or p2):
            return 0.0, 0.0
        x, y = (axis.clip(-self._reach, self._reach) for axis in (x, y))
        squared, common = x * x + y * y, 2 * (p1 * y + p2 * x)
        return x * common + p2 * squared, y * common + p1 * squared


def _series(coefficients: tuple[float, ...], value: np.ndarray) -> np.ndarray:
    """1 + a value + b value² + ..."""
    total = np.zeros_like(value)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * value
    return total + 1
