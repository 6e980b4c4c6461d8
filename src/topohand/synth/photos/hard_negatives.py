"""Places in the photos that the detector takes for hands, and that the estimator must turn down.

A random piece of a photo is too easy to teach anything.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from topohand.camera import Camera
from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.images.color import ColorImage
from topohand.runtime.networks import Network
from topohand.runtime.proposals import propose_in_color
from topohand.synth.photos.library import LabelledPhoto, PhotoLibrary

_WELL_LABELLED = 0.8
"""Where fewer of a source's photos got a label, a hard negative is too likely a real hand."""
_ZOOMS, _MOST_IN_A_PHOTO = (0.67, 0.2), 8
_FEWEST_PIXELS = 200


@dataclass(frozen=True)
class HardNegative:
    photo: LabelledPhoto
    place: tuple[float, float, float, float, float]
    """Pixels: the centre and the length; then the heading."""


def find_hard_negatives(library: PhotoLibrary, detector: Network) -> list[HardNegative]:
    labelled = defaultdict(list)
    for photo in library.photos:
        labelled[photo.source].append(photo.is_background or len(photo.hands) > 0)
    trusted = {source for source, flags in labelled.items() if fmean(flags) > _WELL_LABELLED}
    return [
        hard_negative
        for photo in library.photos
        if photo.source in trusted and max(photo.pixels.shape) >= _FEWEST_PIXELS
        if photo.is_background or len(photo.hands)
        for turns in range(4 if photo.is_background else 1)
        for hard_negative in _hard_negatives_in(photo, turns, detector)
    ]


def _hard_negatives_in(
    photo: LabelledPhoto, quarter_turns: int, detector: Network
) -> Iterator[HardNegative]:
    turned = np.ascontiguousarray(np.rot90(photo.pixels[..., :3], quarter_turns))
    image = ColorImage(turned, Camera.guess(*turned.shape[1::-1]))
    proposals = propose_in_color(detector, [image.zoomed(zoom) for zoom in _ZOOMS])
    middle, hands = (np.array(photo.pixels.shape[1::-1]) - 1) / 2, photo.hand_circles()
    turn_back = np.linalg.matrix_power([[0, -1], [1, 0]], quarter_turns)
    for proposal in islice(proposals, _MOST_IN_A_PHOTO):
        per_metre = image.camera.fx / proposal.centre[2]
        centre = middle + turn_back @ proposal.centre[:2] * per_metre
        size = AVERAGE_HAND_LENGTH * per_metre
        if (length(hands[:, :2] - centre) > 0.25 * size + 0.7 * hands[:, 2]).all():
            yield HardNegative(photo, (*centre, size, *turn_back @ proposal.heading[:2]))
