"""Fits an exported estimator's `Calibration`, end to end, on renders and on held-out photos."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.optimize import minimize

from topohand.camera import Camera
from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, hand_centre, hand_length
from topohand.hand_model import HandModel
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.runtime.card import COLOR_ESTIMATOR, USUAL_CALIBRATIONS, Calibration
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.estimator import HARMLESS_DOUBT, excess_doubt
from topohand.runtime.networks import ModelSet, Network
from topohand.runtime.search.base import Finder
from topohand.runtime.search.color import ColorFinder
from topohand.runtime.search.depth import DepthFinder
from topohand.synth.labelled_frames import CAMERA, FIELD, TrueHand, render_labelled_frames
from topohand.synth.photos.library import LabelledPhoto, PhotoLibrary
from topohand.synth.stage import SceneMix
from topohand.train.export import amend_card

_SEED = 2028
"""Not the seed of the test sets."""
_SCENES = SceneMix(empty=0.2, lookalikes=0.2, grasps=0.15, pinches=0.1, fists=0.1, field=FIELD)
_PROPOSALS = 6
_ON_HAND, _OFF_HAND = 0.05, 0.1
"""Mean metres from a true hand's joints. An estimate in between is not judged."""
_FEWEST_EXAMPLES = 20
"""With fewer, a constant keeps its usual value."""
_FALSE_HANDS = 0.005
"""The most that an image may give, on average."""


@dataclass(frozen=True)
class _Example:
    """What became of one proposal."""

    estimate: HandEstimate
    detector_logit: float
    truth: TrueHand | None
    """None if it was no hand."""
    is_exact: bool
    """A model's labels are no measure of the joints' errors."""

    @property
    def features(self) -> list[float]:
        doubt = excess_doubt(float(self.estimate.uncertainty.mean()))
        return [self.estimate.presence_logit, self.detector_logit, 1, doubt]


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

    by_image = []
    for frame in render_labelled_frames(
        replace(_SCENES, rooms=not is_color), frames, _SEED, color=is_color
    ):
        finder = (
            DepthFinder(networks, DepthImage.checked(frame.depth, CAMERA, None))
            if frame.color is None
            else ColorFinder(networks, ColorImage(frame.color, CAMERA))
        )
        by_image.append(list(_examples(finder, frame.hands, is_exact=True)))
    for photo in PhotoLibrary(photos, held_out=True).photos if photos and is_color else ():
        for image, hands in _views(photo):
            by_image.append(list(_examples(ColorFinder(networks, image), hands, is_exact=False)))

    examples = [example for each in by_image for example in each]
    fitted: dict[str, Any] = {}
    if (weights := _fit_presence(examples, len(by_image))) is not None:
        fitted = {
            "presence": tuple(weights[:3].round(3).tolist()),
            "doubt_weight": round(float(-weights[3] / weights[0]), 3),
        }
        examples = [example for example in examples if example.features @ weights > 0]
    found = [(x.estimate, x.truth, x.is_exact) for x in examples if x.truth]
    fitted |= _fit_side([(estimate, truth) for estimate, truth, _ in found])
    fitted |= _fit_errors([(x, truth.joints) for x, truth, is_exact in found if is_exact], is_color)
    amend_card(path, calibration=msgspec.structs.replace(card.calibration, **fitted))


def _examples(finder: Finder, hands: list[TrueHand], is_exact: bool) -> Iterator[_Example]:
    others = list[HandEstimate]()
    for proposal in finder.proposals[:_PROPOSALS]:
        is_fair = proposal.presence_logit > finder.least_proposal_logit
        if not (is_fair and (estimate := finder.verify(proposal, others))):
            continue
        misses = [_miss(estimate, hand.joints) for hand in hands]
        if min(misses, default=np.inf) > _OFF_HAND:
            yield _Example(estimate, proposal.presence_logit, None, is_exact)
        elif min(misses) < _ON_HAND and not any(map(estimate.is_same_hand, others)):
            others.append(estimate)
            yield _Example(estimate, proposal.presence_logit, hands[np.argmin(misses)], is_exact)


def _miss(estimate: HandEstimate, truth: np.ndarray) -> float:
    """Mean metres between the joints; for colour, once the estimate is at the true distance."""
    zoom = length(hand_centre(truth)) / estimate.distance if estimate.is_from_color else 1
    return float(length(estimate.joints * zoom - truth).mean())


def _views(photo: LabelledPhoto) -> Iterator[tuple[ColorImage, list[TrueHand]]]:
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
        yield ColorImage(rgb.copy(), camera), list(map(TrueHand, hands, photo.is_left))


def _fit_presence(examples: list[_Example], images: int) -> np.ndarray | None:
    """The weights on an example's features."""
    is_hand = np.array([example.truth is not None for example in examples], bool)
    if min(is_hand.sum(), (~is_hand).sum()) < _FEWEST_EXAMPLES:
        return None
    features = np.array([example.features for example in examples])
    weights = _logistic(features, is_hand)
    strongest = np.sort(features[~is_hand] @ weights)[::-1]
    weights[2] -= strongest[min(int(_FALSE_HANDS * images), len(strongest) - 1)].clip(0)
    return weights if weights[0] > 0 else None


def _fit_side(hands: list[tuple[HandEstimate, TrueHand]]) -> dict[str, float]:
    if len(hands) < _FEWEST_EXAMPLES:
        return {}
    logits, is_left = np.transpose([(x.left_logit, truth.is_left) for x, truth in hands])
    (gain,) = _logistic(logits[:, None], is_left > 0)
    # A network is never taken to be surer than it says.
    return {"side_gain": round(float(np.clip(gain, 0.2, 1)), 3)}


def _fit_errors(hands: list[tuple[HandEstimate, np.ndarray]], is_color: bool) -> dict[str, float]:
    if len(hands) < _FEWEST_EXAMPLES:
        return {}
    joints, doubts, size_errors, truths = map(
        np.array,
        zip(
            *((x.joints, x.uncertainty.mean(), x.size_error, y) for x, y in hands),
            strict=True,
        ),
    )
    fitted = {}
    if is_color:
        ratios = length(hand_centre(joints)) / length(hand_centre(truths))
        joints = joints / ratios[:, None, None]
        too_far = np.log(ratios * hand_length(truths) / AVERAGE_HAND_LENGTH)
        features = np.c_[np.ones(len(doubts)), 100 * (doubts - HARMLESS_DOUBT).clip(0)]
        best = minimize(
            lambda x: np.hypot(too_far - features @ x, 0.01).mean(),
            [0, 0],
            bounds=[(-1, 1), (0, 1)],
        )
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
