"""HandGCNFormer (Wang et al., 2024): a depth crop to joints, over any skeleton.

The Graphformer holds one query for each joint, and a graph head turns the queries into
coordinates. Input and output are in crop units.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Float
from topohand.geometry.skeleton import SKELETONS, Skeleton, SkeletonName
from topohand.nn.backbones import with_slopes
from topohand.nn.graphformer import Estimate, Graphformer, GraphformerConfig
from topohand.nn.heads import REFINEMENT, Vote
from topohand.nn.transformer import perceptron

_FIRST_POSE_WIDTH = 384
"""Not given in the paper; this brings the parameter count to Table 1's."""


@dataclass(frozen=True)
class HandGCNFormerConfig(GraphformerConfig):
    """The defaults are the published network."""

    slopes: bool = False
    """Show the backbone the surface's slopes as well as its depth. Not in the paper."""
    skeleton: SkeletonName = "hand"
    """Whose joints it gives. --data sets it."""


class HandGCNFormer(Graphformer):
    config: HandGCNFormerConfig

    def __init__(
        self,
        config: HandGCNFormerConfig,
        skeleton: Skeleton | None = None,
        pretrained: bool = False,
    ) -> None:
        skeleton = skeleton or SKELETONS[config.skeleton]
        adjacency, joints = torch.from_numpy(skeleton.adjacency()), len(skeleton.names)
        super().__init__(config, 3 if config.slopes else 1, adjacency, pretrained)
        self.head = self._head(adjacency, 3)
        self.first_pose = (
            Vote(config.width, self.fine_width, joints, self.cells)
            if config.vote
            else perceptron(self.backbone.widths[-1], *[_FIRST_POSE_WIDTH] * 2, joints * 3)
        )
        self._finish()

    def forward(self, depth: Float[Tensor, "n size size"]) -> Estimate:
        image = depth[:, None]
        if self.config.slopes:
            image = with_slopes(image, gain=self.config.crop.size / 2)
        memory, fine, coarse = self._encode(image)
        if self.config.vote:
            first_pose, vote_logits, start = self.first_pose(memory, fine)
        else:
            first_pose = self.first_pose(coarse.mean((2, 3))).unflatten(1, (-1, 3))
            vote_logits = start = None
        features = self._decode(memory, start)
        poses = self.head(features).float()
        if self.config.vote:
            poses = first_pose + REFINEMENT * poses
        confidence = self._confidence(memory, features[-1])
        return Estimate(poses, first_pose.float(), vote_logits, confidence)
