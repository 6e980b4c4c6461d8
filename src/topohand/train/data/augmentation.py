"""Turns stored crops into samples, each rotated, scaled and shifted in 3D."""

from dataclasses import dataclass
from math import pi

import torch
from torch import Tensor
from torch.nn import functional

from topohand.evaluation.crop_centres import UP
from topohand.geometry import rotation_from_vector, unit
from topohand.geometry.box import CORNER_ORDERS
from topohand.geometry.skeleton import hand_length
from topohand.hand_model import HandModel
from topohand.images.crop import WHOLE_FRAME_ORIGIN, Crop
from topohand.nn.transformer import cell_centres
from topohand.synth.color_samples import ColorCrops, normalise_scale
from topohand.synth.content.hands import Articulation
from topohand.synth.content.objects import SYMMETRIES
from topohand.synth.dice import Dice
from topohand.synth.object_samples import HandsAndObjects
from topohand.synth.render.shading import Layers
from topohand.synth.samples import Crops
from topohand.train.data.crop_cache import CropSpec

Stored = dict[str, Tensor]


@dataclass(frozen=True)
class Augmentation:
    """Each is drawn evenly from within this much either way. The paper gives no ranges."""

    roll: float = pi
    """Radians from upright."""
    scale: float = 0.1
    shift: float = 0.01
    """Metres along each axis."""


class AugmentedCrops:
    """New crops of stored ones."""

    def __init__(
        self, rng: Dice, rows: Stored, crop_spec: CropSpec, ranges: Augmentation, mirrored: Tensor
    ) -> None:
        count, centre = len(mirrored), rows["centre"]
        self._rows = rows
        self._crop_spec = crop_spec
        self._is_right_in_crop = mirrored == rows["is_left"]
        self._yes = torch.ones_like(mirrored)
        self._stored = Crop.look_at(
            crop_spec.stored_rule, centre, rng.tensor(UP).expand(count, 3), ~self._yes
        )
        # Resized about the camera, a hand is larger in its crop and its image stays the same.
        self._scale = 1 + rng.uniform(-ranges.scale, ranges.scale, count, 1)
        roll = rotation_from_vector(unit(centre) * rng.uniform(-ranges.roll, ranges.roll, count, 1))
        centre = centre * self._scale + rng.uniform(-ranges.shift, ranges.shift, count, 3)
        self._crop = Crop.look_at(
            crop_spec.rule, centre, (roll @ rows["heading"][..., None])[..., 0], mirrored
        )

    def depth_crops(self) -> Crops:
        stored, scale = self._stored, self._scale[..., None]
        places, forward = self._places()
        # Beyond the stored crop there is no reading, which 1 stands for.
        nearness = self._rows["image"].float()[:, None] - 1
        seen = 1 + functional.grid_sample(nearness, places, "nearest", "zeros", False)[:, 0]
        metres = (seen * (stored.rule.cube / 2) + stored.distance[:, None, None]) * (seen < 1)
        depth = self._crop.encode_depth(metres * scale / forward)
        joints = self._rows["joints"] * scale
        return Crops(depth, self._crop, joints, self._yes, ~self._yes, self._is_right_in_crop)

    def color_crops(self) -> ColorCrops:
        joints = normalise_scale(self._crop, self._rows["joints"], self._rows["joints"])
        sizes, labels = hand_length(self._crop.decode(joints)), (self._yes, ~self._yes)
        return ColorCrops(
            self._layers(), joints, sizes, self._yes.float(), *labels, self._is_right_in_crop
        )

    def articulation(self, hand_layer: HandModel) -> Articulation:
        """In the crop's frame. Where the benchmark has no mesh, only the joints mean anything."""
        rows, turn = self._rows, self._crop.crop_from_camera
        eye, has_mesh = torch.eye(3, device=turn.device).expand_as(turn), rows["has_mesh"]
        posed = hand_layer.articulated(eye, rows["fingers"], rows["shape"])
        palm = torch.where(has_mesh[:, None, None], turn @ rows["palm"], turn)
        joints = torch.where(has_mesh[:, None, None], posed.joints, rows["layer_joints"])
        return Articulation(palm, rows["fingers"], rows["shape"], posed.vertices, joints, has_mesh)

    def hands_and_objects(self) -> HandsAndObjects:
        """A whole frame keeps the benchmark's order of corners; a crop may number them any way."""
        rows, rule, whole_frame = self._rows, self._crop_spec.rule, self._crop_spec.whole_frame
        corners = torch.where(rows["holds"][:, None, None], rows["corners"], rows["joints"][:, :8])
        points = torch.cat([rows["joints"], corners], dim=1)
        if whole_frame:
            pixels = points @ rows["matrix"].mT
            places = (pixels[..., :2] / pixels[..., 2:] + 0.5) * (2 / rule.size) - 1
            points = (points - points.new_tensor(WHOLE_FRAME_ORIGIN)) / (rule.cube / 2)
        else:
            points = normalise_scale(self._crop, rows["joints"], points)
            places = points[..., :2]
        points, symmetries = (
            torch.cat([points, places], dim=2),
            torch.arange(SYMMETRIES, device=points.device),
        )
        orders = torch.as_tensor(CORNER_ORDERS, device=symmetries.device)[
            symmetries % len(CORNER_ORDERS)
        ]
        valid = (symmetries < (1 if whole_frame else SYMMETRIES)).expand(len(points), -1)
        labels = (
            points[:, :21],
            points[:, 21 + orders],
            valid,
            self._yes,
            self._is_right_in_crop,
            rows["holds"],
        )
        return HandsAndObjects(
            self._layers(),
            *labels,
            mesh_object=torch.zeros_like(symmetries[:1]).expand(len(points)),
        )

    def _layers(self) -> Layers:
        front = self._rows["image"].permute(0, 3, 1, 2) / 255
        if not self._crop_spec.whole_frame:
            front = functional.grid_sample(front, self._places()[0], "bilinear", "border", False)
        return Layers(front.contiguous(), torch.zeros_like(front[:, :1]))

    def _places(self) -> tuple[Tensor, Tensor]:
        """Each new pixel's place in the stored crop, and the ratio of its two depths."""
        crop, stored, size = self._crop, self._stored, self._crop_spec.rule.size
        grid = functional.pad(cell_centres(size, crop.distance.device), (0, 1))
        rays = crop.decode(grid.expand(len(crop.distance), -1, -1)).view(-1, size * size, 3)
        seen = stored.encode(rays).view(-1, size, size, 3)
        depth = seen[..., 2] * (stored.rule.cube / 2) + stored.distance[:, None, None]
        return seen[..., :2], depth / crop.distance[:, None, None]


def as_stored(layers: Layers) -> Tensor:
    """The images of a dataset's layers, with no backdrop or camera's fault added."""
    return (255 * layers.front).round().to(torch.uint8).permute(0, 2, 3, 1)
