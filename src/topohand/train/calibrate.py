"""Fits an exported estimator's `Calibration`, end to end, on renders and on held-out photos."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import minimize

from topohand.camera import Camera
from topohand.geometry import length, sideways_gap
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, hand_centre, hand_length
from topohand.hand_model import HandModel
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.runtime.card import COLOR_ESTIMATOR, USUAL_CALIBRATIONS, Calibration
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.estimator import HARMLESS_DOUBT
from topohand.runtime.networks import ModelSet, Network
from topohand.runtime.search.base import Finder
from topohand.runtime.search.color import ColorFinder
from topohand.runtime.search.depth import DepthFinder
from topohand.synth.labelled_frames import CAMERA, FIELD, render_labelled_frames
from topohand.synth.photos.library import LabelledPhoto, PhotoLibrary
from topohand.synth.stage import SceneMix
from topohand.train.export import amend_card

_SEED = 2028
"""Not the seed of the test sets."""
_SCENES = SceneMix(empty=0.2, lookalikes=0.2, grasps=0.15, pinches=0.1, fists=0.1, field=FIELD)
_PROPOSALS = 6
_ON_HAND, _OFF_HAND = 0.04, 0.12
"""Metres from a true hand's centre. An estimate in between is not judged."""
_FEWEST_EXAMPLES = 20
"""With fewer, a constant keeps its usual value."""
_FALSE_HANDS = 0.015
"""The most that an image may give, on average."""


@dataclass
class _Evidence:
    images: int = 0
    presence: list[tuple[float, float, bool]] = field(default_factory=list)
    """The estimator's logit, the detector's, and whether it was a hand."""
    sides: list[tuple[float, bool]] = field(default_factory=list)
    """The handedness logit, and whether it was right."""
    hands: list[tuple[HandEstimate, np.ndarray]] = field(default_factory=list)
    """With their true joints."""

    def gather(
        self, finder: Finder, truths: list[tuple[np.ndarray, bool]], gap: Callable
    ) -> Iterator[tuple[HandEstimate, np.ndarray]]:
        """Judge every proposal. Yields each true hand that was found, with its estimate."""
        others, self.images = list[HandEstimate](), self.images + 1
        for proposal in finder.proposals[:_PROPOSALS]:
            is_fair = proposal.presence_logit > finder.least_proposal_logit
            if not (is_fair and (estimate := finder.verify(proposal, others))):
                continue
            gaps = [gap(estimate.roi.centre, hand_centre(joints)) for joints, _ in truths]
            logits = estimate.presence_logit, proposal.presence_logit
            if min(gaps, default=np.inf) > _OFF_HAND:
                self.presence.append((*logits, False))
            elif min(gaps) < _ON_HAND and not any(map(estimate.is_same_hand, others)):
                joints, is_left = truths[np.argmin(gaps)]
                self.presence.append((*logits, True))
                self.sides.append((estimate.handedness_logit, estimate.is_left == is_left))
                others.append(estimate)
                yield estimate, joints


def calibrate(
    path: Path,
    model: Path,
    frames: int,
    photos: Path | None = None,
    hand_model: HandModel | None = None,
) -> None:
    """Store the calibration of the estimator at `path`, as it works with the rest of `model`."""
    card = Network.load(path).card
    if card.role not in USUAL_CALIBRATIONS or card.why_benchmark_only or not card.traits.confidence:
        return
    is_color, models = card.role == COLOR_ESTIMATOR, ModelSet(model, hand_model)
    networks = models.color if is_color else models.depth
    raw = msgspec.structs.replace(card, calibration=Calibration())
    networks = replace(networks, estimator=replace(networks.estimator, card=raw))

    evidence = _Evidence()
    scenes = replace(_SCENES, rooms=not is_color)
    for frame in render_labelled_frames(scenes, frames, _SEED, color=is_color):
        truths = [(hand.joints, hand.is_left) for hand in frame.hands]
        if frame.color is None:
            finder: Finder = DepthFinder(networks, DepthImage.checked(frame.depth, CAMERA, None))
            found = evidence.gather(finder, truths, lambda a, b: length(a - b))
        else:
            finder = ColorFinder(networks, ColorImage(frame.color, CAMERA))
            found = evidence.gather(finder, truths, sideways_gap)
        evidence.hands += found
    for photo in PhotoLibrary(photos, held_out=True).photos if photos and is_color else ():
        for image, truths in _views(photo):
            # A model's labels are no measure of the joints' errors.
            list(evidence.gather(ColorFinder(networks, image), truths, sideways_gap))

    fitted = _fit_presence(evidence) | _fit_side(evidence) | _fit_errors(evidence, is_color)
    amend_card(path, calibration=msgspec.structs.replace(card.calibration, **fitted))


def _views(photo: LabelledPhoto) -> Iterator[tuple[ColorImage, list[tuple[np.ndarray, bool]]]]:
    """A photo with its hands in the camera frame; a background also turned, zoomed and mirrored."""
    rgb = photo.pixels[..., :3]
    height, width, _ = rgb.shape
    if photo.is_background:
        corners = [(y, x) for y in (0, height // 3) for x in (0, width // 3)]
        pieces = [rgb, *(rgb[y : y + 2 * height // 3, x : x + 2 * width // 3] for y, x in corners)]
        for piece in (np.rot90(x, turns) for x in pieces for turns in range(4)):
            yield ColorImage(piece.copy(), Camera.guess(*piece.shape[1::-1])), []
    elif len(photo.hands) and not len(photo.doubtful):
        camera = Camera.guess(width, height)
        distances = camera.fx * AVERAGE_HAND_LENGTH / hand_length(photo.hands)
        hands = camera.unproject(photo.hands * [1, 1, 0] + distances[:, None, None] * [0, 0, 1])
        yield ColorImage(rgb.copy(), camera), list(zip(hands, photo.is_left, strict=True))


def _fit_presence(evidence: _Evidence) -> dict[str, tuple[float, ...]]:
    table = np.reshape(evidence.presence, (-1, 3))
    is_hand = table[:, 2] > 0
    if min(is_hand.sum(), (~is_hand).sum()) < _FEWEST_EXAMPLES:
        return {}
    features = np.c_[table[:, :2], np.ones(len(table))]
    weights = _logistic(features, is_hand)
    strongest = np.sort(features[~is_hand] @ weights)[::-1]
    weights[2] -= strongest[min(int(_FALSE_HANDS * evidence.images), len(strongest) - 1)].clip(0)
    return {"presence": tuple(weights.round(3).tolist())}


def _fit_side(evidence: _Evidence) -> dict[str, float]:
    table = np.reshape(evidence.sides, (-1, 2))
    if len(table) < _FEWEST_EXAMPLES:
        return {}
    (gain,) = _logistic(table[:, :1], table[:, 1] > 0)
    # A network is never taken to be surer than it says.
    return {"side_gain": round(float(np.clip(gain, 0.2, 1)), 3)}


def _fit_errors(evidence: _Evidence, is_color: bool) -> dict[str, float]:
    if len(evidence.hands) < _FEWEST_EXAMPLES:
        return {}
    joints, doubts, size_errors, truths = map(
        np.array,
        zip(
            *((x.joints, x.uncertainty.mean(), x.size_error, y) for x, y in evidence.hands),
            strict=True,
        ),
    )
    fitted = {}
    if is_color:
        ratios = length(hand_centre(joints)) / length(hand_centre(truths))
        joints = joints / ratios[:, None, None]
        too_far = np.log(ratios * hand_length(truths) / AVERAGE_HAND_LENGTH)
        features = np.c_[np.ones(len(doubts)), 100 * (doubts - HARMLESS_DOUBT).clip(0)]
        best = minimize(lambda x: np.hypot(too_far - features @ x, 0.01).mean(), [0, 0])
        fitted = {"length_bias": best.x[0], "shrinkage": 100 * best.x[1]}
        fitted["size_error_gain"] = abs(too_far - features @ best.x).mean() / size_errors.mean()
    errors = length(joints - truths).mean(1)
    thresholds = np.array([0.004, 0.006, 0.008, 0.012, 1.0])
    expected = doubts * np.sqrt((doubts / thresholds[:, None]).clip(1))
    gains = errors.mean() / expected.mean(1)
    expected *= gains[:, None]
    likeliest = (errors / expected + np.log(expected)).mean(1).argmin()
    fitted |= {"error_gain": gains[likeliest], "easy_error": thresholds[likeliest]}
    return {name: round(float(value), 4) for name, value in fitted.items()}


def _logistic(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Logistic regression, with a weak prior that keeps separable data from diverging."""
    signed = features * np.where(truth, 1, -1)[:, None]

    def loss(weights: np.ndarray) -> float:
        return np.logaddexp(0, -signed @ weights).sum() + 0.02 * weights @ weights

    return minimize(loss, np.zeros(features.shape[1])).x
