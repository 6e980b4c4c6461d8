"""Bundle adjustment, by variable projection.

An observation says well along which rays the joints lie, less well how far each is beside the
others, and only roughly how far the whole hand is. Given the cameras, the joints that suit all of
this follow from linear least squares, so the solver sees only the few unknowns of each camera.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from topohand.arrays import Float
from topohand.calibrate.alignment import robust_weights
from topohand.calibrate.observations import Observations, Placement
from topohand.errors import needs_extra
from topohand.geometry import length, rotation_from_vector

with needs_extra("calibrate"):
    from scipy.optimize import least_squares

TURN, SHIFT, DELAY, ZOOM, FOCAL = slice(0, 3), slice(3, 6), 6, 7, 8
"""The columns of a step. The last two are logs."""
UNKNOWNS = 9

_ACROSS, _ALONG = 0.5, 3.0
"""A joint's standard deviation across its ray and along it, in units of its uncertainty."""
_LEAST_UNCERTAINTY = 0.003
_DISTANCE_FROM_SIZE, _DISTANCE_FROM_DEPTH = 0.1, 0.01
"""A whole hand's standard deviation along its ray, as a share."""
_PRIOR = np.array([1, 1, 1, 1, 1, 1, 1, 0.1, 0.4])
"""Standard deviations: of a step, which only keep it finite, and of the zoom and focal length."""
_FORGIVEN = 0.5
"""Of a joint's mean error in a view. Seen from one side, a hand is misread in the same way."""
_INDEPENDENT_SECONDS = 0.5
"""Between frames whose errors are unrelated. It makes the deviations match errors on renders."""
_MOST_STEPS = 8


@dataclass(frozen=True)
class Fit:
    joints: Float[np.ndarray, "hands 21 3"]
    """In the world frame."""
    misses: Float[np.ndarray, "hands views 21"]
    """Metres from each joint to each view's ray."""
    errors: Float[np.ndarray, "hands views 21 3"]
    """In standard deviations."""
    distance_errors: Float[np.ndarray, "hands views"]


def adjust(
    observations: Observations,
    seconds_apart: float,
    placements: Sequence[Placement],
    free: np.ndarray,
) -> tuple[list[Placement], Float[np.ndarray, "views unknowns"]]:
    """Better placements, and the standard deviation of each unknown that is `free`."""
    seen, weights = observations.seen, trust(observations, placements)
    worth = np.sqrt(min(seconds_apart / _INDEPENDENT_SECONDS, 1))
    so_far = np.zeros(free.shape)
    so_far[:, [ZOOM, FOCAL]] = np.log([[x.zoom, x.focal] for x in placements])

    def table(values: np.ndarray) -> np.ndarray:
        steps = np.zeros(free.shape)
        steps[free] = values
        return steps

    def residuals(values: np.ndarray) -> np.ndarray:
        steps = table(values)
        # A view that began later showed, at this moment, what it shows earlier on its own clock.
        joints = observations.joints - steps[:, DELAY, None, None] * observations.velocities
        moved = list(map(_stepped, placements, steps))
        fit = triangulate(replace(observations, joints=joints), moved, weights)
        errors = worth * _whitened(fit.errors, weights)[seen]
        distances = worth * (np.sqrt(weights.mean(-1)) * fit.distance_errors)[seen]
        return np.r_[errors.ravel(), distances, ((so_far + steps) / _PRIOR)[free]]

    result = least_squares(residuals, np.zeros(free.sum()), ftol=1e-3, max_nfev=_MOST_STEPS)
    deviations = np.sqrt(np.linalg.inv(result.jac.T @ result.jac).diagonal())
    return list(map(_stepped, placements, table(result.x))), table(deviations)


def trust(
    observations: Observations, placements: Sequence[Placement], passes: int = 3
) -> np.ndarray:
    """A weight for each joint of each observation, which is small if either disagrees."""
    seen = observations.seen
    weights = np.repeat(seen[..., None], 21, -1).astype(float)
    for _ in range(passes):
        errors = length(triangulate(observations, placements, weights).errors[seen])
        weights[seen] = robust_weights(errors) * robust_weights(errors.mean(-1))[:, None]
    return weights / weights[seen].mean()


def triangulate(
    observations: Observations,
    placements: Sequence[Placement],
    weights: Float[np.ndarray, "hands views 21"],
) -> Fit:
    origins = np.array([x.position for x in placements])[:, None]
    offsets = np.stack(
        [
            placement.offsets(observations.joints[:, view], observations.has_depth[:, view])
            for view, placement in enumerate(placements)
        ],
        axis=1,
    )
    ranges = length(offsets)
    rays = offsets / ranges[..., None]
    # As an angle that spans the same pixels, so that no camera gains by its distance or its lens.
    zooms = np.where(observations.has_depth, 1.0, [x.zoom for x in placements])[..., None]
    doubt = observations.uncertainty.clip(_LEAST_UNCERTAINTY) * zooms / ranges
    spread = np.where(observations.has_depth, _DISTANCE_FROM_DEPTH, _DISTANCE_FROM_SIZE)
    precision = weights / (doubt * ranges) ** 2
    firmness = (weights.mean(-1) + 1e-6) / spread**2
    joints, slides = _least_squares_joints(
        origins, rays, ranges, precision / _ACROSS**2, precision / _ALONG**2, firmness
    )

    found = joints[:, None] - origins
    distances = length(found)
    across = found / distances[..., None] - rays
    along = distances / ranges - 1 - slides[..., None]
    errors = (across / _ACROSS + rays * along[..., None] / _ALONG) / doubt[..., None]
    return Fit(joints, length(across) * distances, errors, slides / spread)


def _least_squares_joints(
    origins: Float[np.ndarray, "views 1 3"],
    rays: Float[np.ndarray, "hands views 21 3"],
    ranges: Float[np.ndarray, "hands views 21"],
    across: Float[np.ndarray, "hands views 21"],
    along: Float[np.ndarray, "hands views 21"],
    firmness: Float[np.ndarray, "hands views"],
) -> tuple[Float[np.ndarray, "hands 21 3"], Float[np.ndarray, "hands views"]]:
    """The joints, and the share by which each observation slides along its rays to meet them.

    The last three arguments are precisions. The joints are eliminated, by their Schur complement.
    """
    reach = (rays * origins).sum(-1)
    pulls = (
        across[..., None] * origins + rays * (along * (reach + ranges) - across * reach)[..., None]
    )
    by_joint = rays.transpose(0, 2, 3, 1)
    normal = (by_joint * (along - across).mT[:, :, None]) @ by_joint.mT
    inverse = np.linalg.inv(normal + across.sum(1)[..., None, None] * np.eye(3))
    unslid = inverse @ pulls.sum(1)[..., None]

    coupling = by_joint * (along * ranges).mT[:, :, None]
    response = inverse @ coupling
    own = (along * ranges**2).sum(-1) + firmness
    schur = own[..., None] * np.eye(len(origins)) - (coupling.mT @ response).sum(1)
    wanted = (coupling * unslid).sum((1, 2)) - (along * ranges * (reach + ranges)).sum(-1)
    slides = np.linalg.solve(schur, wanted[..., None])
    return (unslid + response @ slides[:, None])[..., 0], slides[..., 0]


def _whitened(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights[..., None]
    lasting = (weights * errors).sum(0) / weights.sum(0)
    return np.sqrt(weights) * (errors - _FORGIVEN * lasting)


def _stepped(placement: Placement, step: np.ndarray) -> Placement:
    return Placement(
        rotation_from_vector(step[TURN]) @ placement.rotation,
        placement.position + step[SHIFT],
        placement.delay + step[DELAY],
        placement.zoom * np.exp(step[ZOOM]),
        placement.focal * np.exp(step[FOCAL]),
    )
