"""One hand from several cameras' estimates of it, all in the world frame.

A camera knows each joint well across its line of sight, less well along it, and the whole hand's
distance hardly at all. So each estimate is taken as a Gaussian of that shape, and the hand is their
product. Where the cameras stand far apart that is triangulation; where they stand close, each
one's own idea of the pose still counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from topohand.arrays import Float
from topohand.geometry import length, sideways_gap, unit
from topohand.runtime.estimate import HandEstimate

_ACROSS_IN_COLOR, _ACROSS_IN_DEPTH, _ALONG, _SHIFT = 0.25, 0.5, 0.7, 0.1
"""Standard deviations on one axis, in units of an estimate's uncertainty, as measured on renders:
of a joint across its ray and along it, and of the whole hand."""
_MISCALIBRATION = 0.001
"""Metres at the hand, for a well-calibrated camera."""
_SIZE_SPREAD, _DEPTH_SPREAD = 0.1, 0.007
"""Shares of the distance: what the hand's unknown size adds, and a depth sensor's error."""
_OUTLYING = 2.0
"""Standard deviations at which one view of one joint has half its weight."""
_WIDEST_MISS = 0.01
"""Metres beyond its uncertainty by which a view's rays may pass the hand, on average."""
_WIDEST_ZOOM = math.log(1.6)
"""By which a hand may be larger or smaller than a view assumed."""
_SHORTEST_HAND, _LONGEST_HAND = 0.08, 0.3
_MOST_SIDE_EVIDENCE = 8.0
"""A logit, so that no view that is sure and wrong outweighs two others."""
_CENTRE_NOISE = 0.003
"""Metres across the ray."""


@dataclass(frozen=True)
class Meeting:
    """Where two cameras' lines of sight to a hand's centre come closest."""

    centre: Float[np.ndarray, "3"]
    gap: float
    lengths: tuple[float, float]
    """That the hand would have there, by each camera's account."""

    @property
    def is_hand_sized(self) -> bool:
        return all(_SHORTEST_HAND < each < _LONGEST_HAND for each in self.lengths)

    @classmethod
    def of(cls, this: HandEstimate, that: HandEstimate) -> "Meeting":
        sights = np.array([x.roi.centre - x.viewpoint for x in (this, that)]) * [[1], [-1]]
        # Rays that are all but parallel meet anywhere, so the estimates' own distances count too.
        stiffness = np.diag([(_CENTRE_NOISE / _zoom_spread(x)) ** 2 for x in (this, that)])
        apart = that.roi.centre - this.roi.centre
        zooms = np.linalg.solve(sights @ sights.T + stiffness, sights @ apart)
        miss = apart - zooms @ sights
        lengths = this.length * (1 + zooms[0]), that.length * (1 + zooms[1])
        return cls(this.roi.centre + zooms[0] * sights[0] + miss / 2, float(length(miss)), lengths)


def fuse_views(estimates: Sequence[HandEstimate]) -> HandEstimate | None:
    """The hand that most of the estimates agree on, or None if no two do."""
    for count in range(len(estimates), 1, -1):
        fits = {
            each: _product([estimates[index] for index in each])
            for each in combinations(range(len(estimates)), count)
        }
        best = min(fits, key=lambda each: fits[each][1])
        hand, discord = fits[best]
        if discord < 1:
            return hand
        # Views are left out one at a time, so that the work does not double with each camera.
        estimates = [estimates[index] for index in best]
    return None


def voted_side(estimates: Sequence[HandEstimate]) -> float:
    """The logit of a left hand."""
    most = _MOST_SIDE_EVIDENCE
    return sum(min(max(x.left_logit, -most), most) for x in estimates)


def _product(estimates: Sequence[HandEstimate]) -> tuple[HandEstimate, float]:
    """The hand, and how far its worst view is from it, as a share of what is allowed."""
    views = _Gaussians(estimates)
    joints = np.linalg.solve(*views.product(np.ones(views.doubts.shape))).reshape(21, 3)
    precision, information = views.product(1 / (1 + (views.surprises(joints) / _OUTLYING) ** 2))
    covariance = np.linalg.inv(precision)
    joints = (covariance @ information).reshape(21, 3)

    zooms, doubts = views.zooms(joints), views.doubts.mean(1)
    misses = sideways_gap(joints - views.eyes, zooms[:, None, None] * views.sights).mean(1)
    discords = misses / (_WIDEST_MISS + doubts), abs(np.log(zooms.clip(1e-9))) / _WIDEST_ZOOM
    hand = replace(
        estimates[doubts.argmin()],
        joints=joints,
        uncertainty=np.sqrt(covariance.diagonal().reshape(21, 3).sum(1)),
        length=float(np.average(zooms * [x.length for x in estimates], weights=doubts**-2)),
        presence_logit=sum(x.presence_logit for x in estimates),
        is_measured=True,
        is_triangulated=True,
    )
    return hand.with_side(voted_side(estimates)), float(np.max(discords))


class _Gaussians:
    """Each view's doubt: of each joint alone, and of a shift and a zoom that move them all."""

    def __init__(self, estimates: Sequence[HandEstimate]) -> None:
        self.joints = np.array([x.joints for x in estimates])
        self.eyes = np.array([x.viewpoint for x in estimates])[:, None]
        self.doubts = np.array([x.uncertainty for x in estimates])
        self.sights = self.joints - self.eyes
        rays = unit(self.sights)
        along = rays[..., None] * rays[..., None, :]
        across = [_ACROSS_IN_COLOR if x.is_from_color else _ACROSS_IN_DEPTH for x in estimates]
        shape = along / _ALONG**2 + (np.eye(3) - along) / np.square(across)[:, None, None, None]
        self._precisions = shape / self.doubts[..., None, None] ** 2

        shifts = np.hypot(_SHIFT * self.doubts.mean(1), _MISCALIBRATION)[:, None, None, None]
        zooms = self.sights * np.array([*map(_zoom_spread, estimates)])[:, None, None]
        self._common = np.concatenate(
            [shifts * np.tile(np.eye(3), (21, 1, 1)), zooms[..., None]], -1
        )

    def product(
        self, trust: Float[np.ndarray, "views 21"]
    ) -> tuple[Float[np.ndarray, "63 63"], Float[np.ndarray, "63"]]:
        """Its precision, and that times its mean. Woodbury's identity inverts each covariance."""
        own, flat = self._precisions * trust[..., None, None], (len(trust), 63, -1)
        pulls, common = (own @ self._common).reshape(flat), self._common.reshape(flat)
        excused = pulls @ np.linalg.inv(np.eye(4) + common.mT @ pulls)
        precision = -np.hstack([*excused]) @ np.hstack([*pulls]).T
        precision.reshape(21, 3, 21, 3)[range(21), :, range(21)] += own.sum(0)
        wanted = (own @ self.joints[..., None]).reshape(flat)
        wanted -= excused @ (pulls.mT @ self.joints.reshape(flat))
        return precision, wanted.sum(0).ravel()

    def zooms(self, joints: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "views"]:
        """How much farther from each camera `joints` are than its estimate."""
        return ((joints - self.eyes) * self.sights).sum((1, 2)) / (self.sights**2).sum((1, 2))

    def surprises(self, joints: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "views 21"]:
        """In standard deviations."""
        errors = joints - self.eyes - self.zooms(joints)[:, None, None] * self.sights
        return np.sqrt(np.einsum("vji,vjik,vjk->vj", errors, self._precisions, errors))


def _zoom_spread(estimate: HandEstimate) -> float:
    return _DEPTH_SPREAD if estimate.is_measured else math.hypot(estimate.size_error, _SIZE_SPREAD)
