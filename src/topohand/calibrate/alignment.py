"""A first placement of each view, from the rough 3D that every camera gives alone.

Two views of one hand show one movement, turned and delayed. The best similarity between them
(Umeyama, 1991) needs only sums over their shared frames, and correlation gives those sums at every
delay at once.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from topohand.calibrate.observations import RATE, Observations, Placement, ViewTracks
from topohand.errors import InputError
from topohand.geometry import length, nearest_rotation, unit

_LEAST_SECONDS, _LEAST_SECONDS_APART, _IN_STEP = 1.0, 2.5, 0.5
"""Any two shorter movements look alike. Among all delays a chance likeness is longer, so views
must share more if their clocks differ by over the last."""
_LEAST_MOTION = 0.012
"""Metres across the view: the root mean square of the joints' distances from their mean places."""
_LEAST_MISFIT = 0.005
_MOST_TRACKS = 3
_REFITS = 4

WHAT_TO_RECORD = (
    "record about 10 seconds of one open hand that sweeps left and right, up and down, and near "
    "and far, where the cameras all see it"
)
AGAINST_MIRRORS = "turn off any camera's mirroring, and show them all one hand"


@dataclass(frozen=True)
class _Link:
    evidence: float
    these: Observations
    those: Observations
    shift: int
    """The steps by which `those` began later."""
    shared: np.ndarray
    """The steps of `these` at which both were seen."""


def align(views: dict[str, ViewTracks]) -> list[Placement]:
    """Each is placed from the view that it agrees best with, so not all need share a hand."""
    sampled = {name: _longest_tracks(name, view) for name, view in views.items()}
    latest = next(iter(views))
    placed, links = {latest: Placement(np.eye(3), np.zeros(3))}, dict[tuple[str, str], _Link]()
    while waiting := [name for name in views if name not in placed]:
        for name in waiting:
            by_clocks = views[name].start - views[latest].start
            links[latest, name] = _link(sampled[latest], sampled[name], by_clocks)
        known, latest = max(product(placed, waiting), key=lambda pair: links[pair].evidence)
        if links[known, latest].evidence <= 0:
            raise InputError(
                f"{', '.join(waiting)} and {', '.join(placed)} do not show the same movement of a "
                f"hand for long enough; {WHAT_TO_RECORD}"
            )
        placed[latest] = _placed(links[known, latest], placed[known])
    return [placed[name] for name in views]


def _longest_tracks(name: str, view: ViewTracks) -> list[Observations]:
    end = max((track.times[-1] for track in view.tracks), default=0.0)
    tracks = [track.at(np.arange(round(end * RATE) + 1) / RATE) for track in view.tracks]
    tracks = [track for track in tracks if track.seen.sum() >= _LEAST_SECONDS * RATE]
    if not tracks:
        raise InputError(f"{name} sees no hand for long enough; {WHAT_TO_RECORD}")
    moving = [track for track in tracks if _motion(track.joints[track.seen]) > _LEAST_MOTION]
    if not moving:
        raise InputError(f"the hand hardly moves in {name}; {WHAT_TO_RECORD}")
    return sorted(moving, key=lambda track: -track.seen.sum())[:_MOST_TRACKS]


def _motion(joints: np.ndarray) -> float:
    """Along the rays, a still hand would seem to move as its distance was misjudged."""
    return float(np.sqrt(unit(joints).var(0).sum(-1).mean()) * length(joints).mean())


def _link(these: list[Observations], those: list[Observations], by_clocks: float) -> _Link:
    pairs = list(product(these, those))
    evidence = np.array([_evidence(*pair) for pair in pairs])
    best = int(evidence.sum(0).argmax())
    shift, (this, that) = best + 1 - len(those[0].seen), pairs[evidence[:, best].argmax()]
    shared = np.intersect1d(np.flatnonzero(this.seen), np.flatnonzero(that.seen) + shift)
    is_in_step = abs(shift / RATE - by_clocks) < _IN_STEP
    is_enough = is_in_step or len(shared) >= _LEAST_SECONDS_APART * RATE
    return _Link(evidence[:, best].sum() * is_enough, this, that, shift, shared)


def _evidence(these: Observations, those: Observations) -> np.ndarray:
    """At each delay, the log of how much likelier one shared movement is than none."""
    size = len(these.seen) + len(those.seen) - 1

    def summed(subscripts: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        spectra = (np.fft.rfft(x, size, axis=0) for x in (first, second[::-1]))
        return np.fft.irfft(np.einsum(subscripts, *spectra), size, axis=0)

    in_a, in_b = these.seen.astype(float), those.seen.astype(float)
    a, b = these.joints * in_a[:, None, None], those.joints * in_b[:, None, None]
    frames = summed("t,t->t", in_a, in_b).round().clip(1)
    mean_a = summed("tjx,t->tjx", a, in_b) / frames[:, None, None]
    mean_b = summed("t,tjx->tjx", in_a, b) / frames[:, None, None]
    square_a = summed("t,t->t", (a * a).sum(-1).mean(-1), in_b) / frames
    square_b = summed("t,t->t", in_a, (b * b).sum(-1).mean(-1)) / frames
    products = summed("tjx,tjy->txy", a, b) / (frames[:, None, None] * a.shape[1])

    centre_a, centre_b = mean_a.mean(1), mean_b.mean(1)
    covariance = products - centre_a[:, :, None] * centre_b[:, None]
    gains = np.linalg.svd(covariance, compute_uv=False)
    explained = gains[:, 0] + gains[:, 1] + gains[:, 2] * np.sign(np.linalg.det(covariance))
    spread_a, spread_b = square_a - length(centre_a) ** 2, square_b - length(centre_b) ** 2
    misfit = (spread_a - explained**2 / spread_b.clip(1e-9)).clip(_LEAST_MISFIT**2)
    motion = square_a - (length(mean_a) ** 2).mean(-1)
    return (frames - _LEAST_SECONDS * RATE).clip(0) * np.log((motion / misfit).clip(1))


def _placed(link: _Link, known: Placement) -> Placement:
    these, those, shift, shared = link.these, link.those, link.shift, link.shared
    target = known.position + known.offsets(these.joints, these.has_depth)[shared].reshape(-1, 3)
    source = those.joints[shared - shift].reshape(-1, 3)
    is_metric = those.has_depth[shared - shift].mean() > 0.5
    weights = np.ones(len(source))
    for _ in range(_REFITS):
        weights /= weights.sum()
        a, b = target - weights @ target, source - weights @ source
        rotation = nearest_rotation((weights * a.T) @ b)
        zoom = 1.0 if is_metric else np.sqrt(weights @ length(a) ** 2 / (weights @ length(b) ** 2))
        position = weights @ (target - zoom * source @ rotation.T)
        weights = robust_weights(length(a - zoom * b @ rotation.T))
    return Placement(rotation, position, known.delay + shift / RATE, float(zoom))


def robust_weights(misses: np.ndarray) -> np.ndarray:
    """Cauchy's, which are a half at the median miss."""
    return 1 / (1 + (misses / (np.median(misses) + 1e-9)) ** 2)
