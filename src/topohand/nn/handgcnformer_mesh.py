"""HandGCNFormer-Mesh (Wang et al., 2024, section 3.6): a colour crop to a hand's pose and shape.

The Graphformer holds 16 pose queries, joined as the kinematic tree, and one shape query with no
neighbours. `HandModel.articulated` is the hand layer. It stays outside the network, so that
weights trained for MANO hold none of MANO's data.

The published network says nothing of where the hand lies in the image. With `vote`, five
fingertip queries join the tree, and each of the 21 also gives its own joint in crop units.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float, UInt8
from topohand.errors import InputError
from topohand.geometry import orthonormal_basis
from topohand.geometry.skeleton import HAND, hand_length
from topohand.hand_model.layer import JOINT_ORDER, KINEMATIC_TREE, OPEN_HAND, PARTS
from topohand.images.crop import CropRule
from topohand.nn.backbones import standardised
from topohand.nn.graphformer import Estimate, Graphformer, GraphformerConfig
from topohand.nn.heads import REFINEMENT, Vote
from topohand.nn.landmark_trunk import LANDMARK_TRUNK, brightened
from topohand.nn.transformer import perceptron


@dataclass(frozen=True)
class HandGCNFormerMeshConfig(GraphformerConfig):
    """The defaults are the published network."""

    crop: CropRule = CropRule(size=256, cube=0.24)
    width: int = 512
    hand_model: str = OPEN_HAND
    """The name of the model that the pose and shape are for. --hand-model sets it."""
    length_head: bool = False
    """Also give the hand's length, from which colour takes its distance. Not in the paper."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.confidence or self.length_head) and not self.vote:
            raise InputError("confidence and length_head need vote, which places the joints")


@dataclass(frozen=True)
class HandLength:
    """Learnt, since uncertain joints give short bones, and a fist hides most of its bones."""

    hand_length: Float[Tensor, "n"]
    """Metres, if the hand is as far away as the crop supposes."""
    length_error: Float[Tensor, "n"]
    """Expected, as a share of that."""


@dataclass(frozen=True)
class MeshEstimate:
    """Of the hand as the crop shows it, taken to be a right one."""

    palm: Float[Tensor, "n 3 3"]
    """The palm's rotation in the crop's frame. An axis-angle vector would jump at a half turn."""
    fingers: Float[Tensor, "n 45"]
    shape: Float[Tensor, "n 10"]
    placed: Estimate | None
    length: HandLength | None = None


class HandGCNFormerMesh(Graphformer):
    config: HandGCNFormerMeshConfig
    part_joints: Tensor

    def __init__(self, config: HandGCNFormerMeshConfig, pretrained: bool = False) -> None:
        tree = torch.from_numpy((HAND if config.vote else KINEMATIC_TREE).adjacency())
        super().__init__(config, 3, functional.pad(tree, (0, 1, 0, 1)), pretrained)
        self.head = self._head(tree, 9 if config.vote else 6)
        self.shape_regressor = perceptron(*[config.width] * 3, 10)
        if config.vote:
            self.first_pose = Vote(config.width, self.fine_width, len(tree), self.cells)
            part_joints = torch.tensor([JOINT_ORDER.index(part) for part in range(PARTS)])
            self.register_buffer("part_joints", part_joints, persistent=False)
        if config.length_head:
            self.length_head = perceptron(2 * config.width, config.width, 2)
        self._finish()

    def forward(self, color: UInt8[Tensor, "n size size 3"]) -> MeshEstimate:
        normalise = brightened if self.config.backbone == LANDMARK_TRUNK else standardised
        memory, fine, _ = self._encode(normalise(color))
        start = None
        if self.config.vote:
            first_pose, vote_logits, start = self.first_pose(memory, fine)
            start = functional.pad(start, (0, 0, 0, 1))
        features = self._decode(memory, start)
        nodes, shape = features[..., :-1, :], self.shape_regressor(features[-1, :, -1]).float()
        outputs = self.head(nodes).float()

        turns, placed, length = 0.25 * outputs[-1, ..., :6], None, None
        if self.config.vote:
            turns, poses = turns[:, self.part_joints], first_pose + REFINEMENT * outputs[..., 6:]
            placed = Estimate(poses, first_pose, vote_logits, self._confidence(memory, nodes[-1]))
            length = self._length(features[-1], poses[-1]) if self.config.length_head else None
        palm, fingers = palm_rotation(turns[:, 0]), turns[:, 1:, :3].flatten(1)
        return MeshEstimate(palm, fingers, shape, placed, length)

    def _length(self, features: Tensor, joints: Tensor) -> HandLength:
        summary = torch.cat([features[:, :-1].mean(1), features[:, -1]], dim=1)
        correction, doubt = self.length_head(summary).float().unbind(1)
        of_bones = hand_length(joints.detach()) * (self.config.crop.cube / 2)
        return HandLength(of_bones * (0.1 * correction).exp(), 0.03 * (0.5 * doubt).exp())


def palm_rotation(outputs: Float[Tensor, "n 6"]) -> Float[Tensor, "n 3 3"]:
    """From the 6D representation: its first two columns (Zhou et al., 2019)."""
    # Outputs of zero mean that the fingers point up and the palm shows.
    _, down, forward = torch.eye(3, device=outputs.device)
    return orthonormal_basis(outputs[:, :3] + down, outputs[:, 3:] + forward)
