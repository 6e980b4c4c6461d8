"""The card in a weights file: what the network is for, what it takes and how it was trained."""

import json
from functools import cached_property
from typing import Any

import msgspec

from topohand.errors import check_version
from topohand.geometry.box import KnownObject
from topohand.images.crop import CropRule

FORMAT_VERSION = 2
CARD_KEY = "topohand"
"""The entry of the ONNX metadata that holds the card, as JSON."""

DEPTH_DETECTOR, DEPTH_ESTIMATOR = "depth-detector", "depth-estimator"
COLOR_DETECTOR, COLOR_ESTIMATOR = "color-detector", "color-estimator"
OBJECT_ESTIMATOR = "object-estimator"

DEFAULT_ARCHITECTURES = {
    DEPTH_DETECTOR: "depth-detector",
    DEPTH_ESTIMATOR: "handgcnformer",
    COLOR_DETECTOR: "color-detector",
    COLOR_ESTIMATOR: "handgcnformer-mesh",
    OBJECT_ESTIMATOR: "hot-net",
}
"""For a card that names no architecture, by its role."""


class DetectorView(msgspec.Struct, frozen=True, omit_defaults=True):
    """The image that a detector takes."""

    stride: int
    """Pixels between neighbouring votes."""
    multiple: int
    """The image's width and height must be multiples of this."""
    focal: float | None = None
    """In pixels, for a detector that needs the image resampled to one focal length."""


class Training(msgspec.Struct, frozen=True):
    steps: int
    seconds: int


class Calibration(msgspec.Struct, frozen=True):
    """What turns an estimator's raw outputs into calibrated ones. Export fits it."""

    presence: tuple[float, float, float] = (1.0, 0.0, 0.0)
    """The logit of a hand: weights on the estimator's and the detector's logits, and a bias."""
    side_gain: float = 1.0
    """On the handedness logit of each pass."""
    error_gain: float = 1.0
    easy_error: float = 1.0
    """Metres. An estimator judges itself on well-placed crops. A hand that it finds harder than
    this is also worse cropped and likelier to have the wrong side, so its error grows faster."""
    length_bias: float = 0.0
    shrinkage: float = 0.0
    """Uncertain joints shrink towards the mean pose, whose bones are short. Left alone, that puts
    a hand in colour too far away. The log of its length is short by the bias, and by this much
    for each metre of uncertainty."""
    size_error_gain: float = 1.0
    """On the network's predicted error of that length; or, if it gives none, on its uncertainty."""
    doubt_weight: float = 0.0
    """Taken from the estimator's presence logit for each centimetre of uncertainty past the first.
    What is not a hand, or is one at quite another scale, leaves it unsure of every joint."""


USUAL_CALIBRATIONS = {
    DEPTH_ESTIMATOR: Calibration((0.6, 1.1, -6.0)),
    COLOR_ESTIMATOR: Calibration((0.75, 0.4, -5.8), 1.0, 1.0, 0.008, 0.0, 4.5, 5.5),
}
"""Of format 1, which stores none, and of an estimator that export was not asked to calibrate."""


class Traits(msgspec.Struct, frozen=True):
    """The settings of a network's config that its callers need, whatever its architecture."""

    crop: CropRule | None = None
    skeleton: str = "hand"
    """A key of `SKELETONS`. Only a depth estimator may have joints other than ours."""
    hand_model: str | None = None
    """The name of the one whose pose and shape it predicts."""
    confidence: bool = False
    """Whether it also predicts presence, side and uncertainty."""
    vote: bool = False
    """Whether it places joints in the crop by soft-argmax."""
    whole_frame: bool = False
    """Whether it takes the whole frame instead of a crop."""
    points: str | None = None
    """Whose points an object estimator predicts: "hand", "object" or "both"."""
    known_objects: tuple[KnownObject, ...] = ()


class Card(msgspec.Struct, kw_only=True, omit_defaults=True, dict=True):
    format_version: int
    role: str
    """The network's job in the pipeline."""
    architecture: str = ""
    """Its key in `nn/registry.py`. A role may have several."""
    model: dict[str, Any]
    """That architecture's config, whole. Only `nn/` has its type; other code reads `traits`."""
    recipe: dict[str, Any]
    """The rest of the training recipe."""
    trained: Training
    view: DetectorView | None = None
    joints: tuple[str, ...] = ()
    """The names of an estimator's joints, in order."""
    calibration: Calibration = Calibration()
    scores: dict[str, dict[str, int | float]] = {}
    """Metrics, by rendered test set."""

    def __post_init__(self) -> None:
        if self.role not in DEFAULT_ARCHITECTURES:
            raise ValueError(f"no network has the role {self.role}")
        self.architecture = self.architecture or DEFAULT_ARCHITECTURES[self.role]

    @classmethod
    def from_json(cls, text: str) -> "Card":
        # Not msgspec's JSON, which has no NaN or infinity: a recipe may hold them.
        fields = json.loads(text)
        check_version(fields["format_version"], FORMAT_VERSION)
        card = msgspec.convert(fields, cls)
        if card.format_version == 1:
            card.calibration = USUAL_CALIBRATIONS.get(card.role, card.calibration)
        return card

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self))

    @cached_property
    def traits(self) -> Traits:
        return msgspec.convert(self.model, Traits)

    @property
    def is_detector(self) -> bool:
        return self.role in (DEPTH_DETECTOR, COLOR_DETECTOR)

    @property
    def crop(self) -> CropRule:
        assert self.traits.crop, "only an estimator has a crop"
        return self.traits.crop

    @property
    def why_benchmark_only(self) -> str | None:
        """What keeps these weights from serving `HandTracker`, if anything does."""
        traits = self.traits
        if traits.skeleton != "hand":
            return f"gives the joints of {traits.skeleton}, not our 21"
        if traits.whole_frame:
            return "is tied to the camera that it was trained on"
        if self.role == OBJECT_ESTIMATOR and (traits.points == "hand" or not traits.confidence):
            return "cannot tell what a hand holds"
        return None
