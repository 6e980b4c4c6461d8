"""Lenses, between rays and the places where they land, in focal lengths from the principal point.

A ray is given by its x, y and z, as arrays that broadcast, and may have any length.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

LEAST_Z = 1e-6
"""Only a fisheye sees behind itself. Any other lens sends such a ray far outside its image."""
WIDEST_FISHEYE = math.radians(135)
_WIDEST_TANGENT = 4.0
"""Of 76 degrees. No calibration of an ordinary lens holds farther from the axis."""


@dataclass(frozen=True)
class BrownConrady:
    coefficients: tuple[float, ...]
    """OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or the first few."""

    def project(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = np.maximum(z, LEAST_Z)
        x, y = x / z, y / z
        factor = self._radial((x * x + y * y).clip(0, self._reach**2))
        dx, dy = self._tangential(x, y)
        return x * factor + dx, y * factor + dy

    def rays(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        ideal_x, ideal_y = x, y
        for _ in range(4):
            dx, dy = self._tangential(ideal_x, ideal_y)
            factor = _factor_at(np.hypot(x - dx, y - dy), self._radial, self._reach)
            ideal_x, ideal_y = (x - dx) / factor, (y - dy) / factor
        return np.stack([ideal_x, ideal_y, np.ones_like(x)], -1)

    @cached_property
    def _reach(self) -> float:
        return _turning_point(self._radial, _WIDEST_TANGENT)

    def _radial(self, squared: np.ndarray) -> np.ndarray:
        above, below = self.coefficients[:2] + self.coefficients[4:5], self.coefficients[5:]
        return _series(above, squared) / _series(below, squared)

    def _tangential(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray | float, ...]:
        p1, p2 = (*self.coefficients, 0.0, 0.0, 0.0, 0.0)[2:4]
        if not (p1 or p2):
            return 0.0, 0.0
        x, y = (axis.clip(-self._reach, self._reach) for axis in (x, y))
        squared, common = x * x + y * y, 2 * (p1 * y + p2 * x)
        return x * common + p2 * squared, y * common + p1 * squared


@dataclass(frozen=True)
class Fisheye:
    """Kannala and Brandt's: the distance from the centre is a polynomial in the ray's angle."""

    coefficients: tuple[float, ...]
    """OpenCV's k1 to k4, or the first few."""

    def project(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        off_axis = np.sqrt(x * x + y * y + 1e-24)
        angle = np.arctan2(off_axis, z)
        factor = self._radial(np.minimum(angle, self._reach) ** 2) * angle / off_axis
        return x * factor, y * factor

    def rays(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        radius = np.hypot(x, y).clip(1e-12)
        angle = (radius / _factor_at(radius, self._radial, self._reach)).clip(0, np.pi)
        across = np.sin(angle) / radius
        return np.stack([x * across, y * across, np.cos(angle)], -1)

    @cached_property
    def _reach(self) -> float:
        return _turning_point(self._radial, WIDEST_FISHEYE)

    def _radial(self, squared: np.ndarray) -> np.ndarray:
        return _series(self.coefficients, squared)


Lens = BrownConrady | Fisheye
_Radial = Callable[[np.ndarray], np.ndarray]
"""From the square of an ideal radius to the factor by which the lens stretches that radius."""


@lru_cache(16)
def lens_of(coefficients: tuple[float, ...], is_fisheye: bool) -> Lens | None:
    """Shared, so that a camera that is moved or resized for each frame finds its reach once."""
    if is_fisheye:
        return Fisheye(coefficients)
    return BrownConrady(coefficients) if coefficients else None


def _turning_point(radial: _Radial, widest: float) -> float:
    """The radius at which the polynomial turns back, and would show one pixel in two places."""
    radii = np.linspace(0.01, widest, 400)
    with np.errstate(all="ignore"):
        rises = np.diff(radii * radial(radii**2)) > 0
    return widest if rises.all() else float(radii[max(int(rises.argmin()) - 1, 0)])


def _factor_at(real_radius: np.ndarray, radial: _Radial, reach: float) -> np.ndarray:
    radii = np.linspace(0, reach, 4000)
    factors = radial(radii**2)
    return np.interp(real_radius, radii * factors, factors)


def _series(coefficients: tuple[float, ...], value: np.ndarray) -> np.ndarray:
    """1 + a value + b value² + ..."""
    total = np.zeros_like(value)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * value
    return total + 1
