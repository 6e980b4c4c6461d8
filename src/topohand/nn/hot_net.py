"""HOT-Net (Huang et al., 2020): an image to a hand's 21 joints and its object's 8 corners.

A backbone gives a 2D pose. An encoder of graph convolutions and attention reads its points, and a
graph U-Net lifts them to a reference pose. The decoder turns that into the final pose in one pass,
so that every point sees all the others. Coordinates are crop units; for a whole frame, they are
the camera's, shifted and scaled.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from topohand.arrays import Float, UInt8
from topohand.errors import InputError
from topohand.geometry.box import KnownObject
from topohand.hand_model.layer import OPEN_HAND
from topohand.images.crop import CropRule
from topohand.nn.backbones import TimmBackbone, standardised
from topohand.nn.graph import GraphUNet, LearnedGConv
from topohand.nn.handgcnformer_mesh import MeshEstimate, palm_rotation
from topohand.nn.heads import REFINEMENT, Vote
from topohand.nn.transformer import (
    Block,
    CausalSelfAttention,
    CrossAttention,
    SelfAttention,
    cell_centres,
    check_width,
    perceptron,
    sine_positions,
)

_POOLED_NODES = (15, 7, 4, 2, 1)


@dataclass(frozen=True)
class HOTNetConfig:
    """The defaults are the published network."""

    crop: CropRule = CropRule(size=224, cube=0.3)
    whole_frame: bool = True
    """See the whole frame and answer in the camera frame, which ties the network to one camera."""
    backbone: str = "resnet50.a1_in1k"
    """A timm model."""
    width: int = 128
    heads: int = 8
    feed_forward: int = 512
    encoder_layers: int = 6
    decoder_layers: int = 6
    decoder: Literal["non-autoregressive", "autoregressive", "graph"] = "non-autoregressive"
    """Table 3."""
    points: Literal["both", "hand", "object"] = "both"
    """Table 4."""
    mesh_branch: bool = True
    """Table 5."""
    frozen_stages: int = 0
    """Keep this many of the backbone's first stages fixed. Not in the paper, like those below."""
    vote: bool = False
    """Place the points by a vote of the image's cells, which the decoder also reads."""
    confidence: bool = False
    """Also predict whether the hand holds anything."""
    known_objects: tuple[KnownObject, ...] = ()
    """Those that the network tells apart. --objects sets them."""
    hand_model: str = OPEN_HAND
    """The name of the mesh branch's model. --hand-model sets it."""

    def __post_init__(self) -> None:
        check_width(self.width, self.heads, self.decoder_layers)

    @property
    def joints(self) -> int:
        return 0 if self.points == "object" else 21

    @property
    def corners(self) -> int:
        return 0 if self.points == "hand" else 8


@dataclass(frozen=True)
class HandObjectEstimate:
    """Points are the joints, then the corners."""

    pixels: Float[Tensor, "n points 2"]
    """From -1 to 1 across the image."""
    context: Float[Tensor, "n features"]
    memory: Float[Tensor, "n tokens width"]
    """With `context`, what the decoder and the mesh branch read."""
    vote_logits: Float[Tensor, "n points cells"] | None
    reference: Float[Tensor, "n points 3"] | None = None
    pose: Float[Tensor, "n points 3"] | None = None
    """None while an autoregressive network trains; `HOTNet.continuations` gives it then."""
    holds_logit: Float[Tensor, "n"] | None = None
    identity_logits: Float[Tensor, "n known"] | None = None
    mesh: MeshEstimate | None = None
    """Only outside training; there, the loss calls `HOTNet.mesh`."""


class HOTNet(nn.Module):
    def __init__(self, config: HOTNetConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config, width, points = config, config.width, config.joints + config.corners
        self.backbone = TimmBackbone(3, config.backbone, pretrained, config.frozen_stages)
        context = self.backbone.widths[-1]
        self.first_pose = (
            _VotedPoints(config, self.backbone, points)
            if config.vote
            else _PooledPoints(context, points)
        )
        features = self.first_pose.width
        if config.decoder != "graph":
            self.graph_encoder = nn.Sequential()
            for inputs, outputs in pairwise((features, width, width, width)):
                self.graph_encoder.extend([LearnedGConv(inputs, outputs, points), nn.ReLU()])
            self.encoder = nn.ModuleList(
                _block(config, SelfAttention) for _ in range(config.encoder_layers)
            )
            own = CausalSelfAttention if config.decoder == "autoregressive" else SelfAttention
            self.decoder = nn.ModuleList(
                _block(config, own, CrossAttention) for _ in range(config.decoder_layers)
            )
            self.embed, self.project = nn.Linear(3, width), nn.Linear(width, 3)
        if config.decoder != "autoregressive":
            nodes = (points, *(count for count in _POOLED_NODES if count < points))
            self.extractor = GraphUNet(features, width // 2, 3, nodes)
        if config.mesh_branch and config.joints:
            self.shape_regressor = perceptron(context, width, width, 10)
            self.pose_regressor = perceptron(3 * config.joints, width, width, 6 + 45)
        if config.confidence:
            self.verdict = perceptron(context + width, width, 1)
        if config.known_objects:
            self.identity = nn.Linear(context + width, len(config.known_objects))

    def forward(self, color: UInt8[Tensor, "n size size 3"]) -> HandObjectEstimate:
        estimate = self._points(color)
        if self.training or estimate.pose is None or not hasattr(self, "pose_regressor"):
            return estimate
        return replace(estimate, mesh=self.mesh(estimate, estimate.pose))

    def _points(self, color: Tensor) -> HandObjectEstimate:
        maps = self.backbone(standardised(color))
        context = maps[-1].mean((2, 3))
        first, features, cells, vote_logits = self.first_pose(maps, context)
        memory = features[..., : self.config.width]
        if self.config.decoder != "graph":
            memory = self.graph_encoder(features)
            memory = memory + features if self.config.vote else memory
            for block in self.encoder:
                memory = block(memory, 0)
        summary = torch.cat([context, memory.mean(1)], dim=1)
        estimate = HandObjectEstimate(
            first[..., :2],
            context,
            memory if cells is None else torch.cat([memory, cells], dim=1),
            vote_logits,
            holds_logit=self.verdict(summary)[:, 0].float() if self.config.confidence else None,
            identity_logits=self.identity(summary).float() if self.config.known_objects else None,
        )
        if self.config.decoder == "autoregressive":
            return estimate if self.training else replace(estimate, pose=self._one_by_one(estimate))
        reference = self._added(first, self.extractor(features))
        if self.config.decoder == "graph":
            return replace(estimate, pose=reference)
        pose = self._added(reference, self._decode(reference, estimate.memory))
        return replace(estimate, reference=reference, pose=pose)

    def continuations(self, estimate: HandObjectEstimate, known: Tensor) -> Tensor:
        """The autoregressive decoder's first point, then the one after each of the `known` ones."""
        outputs = self._decode(functional.pad(known, (0, 0, 1, 0)), estimate.memory)
        return self._added(functional.pad(estimate.pixels[:, : outputs.shape[1]], (0, 1)), outputs)

    def mesh(self, estimate: HandObjectEstimate, pose: Tensor) -> MeshEstimate:
        """Section 3.4.2: shape from the image and pose from the joints, for the hand layer."""
        joints = pose[:, : self.config.joints]
        turns = self.pose_regressor((joints - joints[:, :1]).flatten(1)).float()
        shape = self.shape_regressor(estimate.context.float())
        return MeshEstimate(palm_rotation(turns[:, :6]), turns[:, 6:], shape, None)

    def _decode(self, points: Tensor, memory: Tensor) -> Tensor:
        memory = memory.float()
        tokens = self.embed(points)
        if self.config.vote:
            tokens = tokens + memory[:, : points.shape[1]]
        for block in self.decoder:
            tokens = block(tokens, 0, memory, memory)
        return self.project(tokens)

    def _one_by_one(self, estimate: HandObjectEstimate) -> Tensor:
        pose = estimate.pixels.new_zeros(estimate.pixels.shape[0], 0, 3)
        for _ in range(estimate.pixels.shape[1]):
            pose = torch.cat([pose, self.continuations(estimate, pose)[:, -1:]], dim=1)
        return pose

    def _added(self, earlier: Tensor, outputs: Tensor) -> Tensor:
        """With a vote, each stage only refines the last."""
        return earlier + 4 * REFINEMENT * outputs.float() if self.config.vote else outputs.float()


def _block(config: HOTNetConfig, *attentions: type[nn.Module]) -> Block:
    width = config.width
    layers = [attention(width, config.heads) for attention in attentions]
    return Block(width, [*layers, perceptron(width, config.feed_forward, width)], norm_first=False)


class _PooledPoints(nn.Module):
    """Section 3.2: a 2D pose from the pooled features, which are then joined to each point."""

    def __init__(self, context: int, points: int) -> None:
        super().__init__()
        self.width, self.pose = context + 2, nn.Linear(context, 2 * points)

    def forward(self, maps: list[Tensor], context: Tensor) -> tuple[Tensor, Tensor, None, None]:
        pixels = self.pose(context).float().unflatten(1, (-1, 2))
        features = torch.cat([context[:, None].expand(-1, pixels.shape[1], -1), pixels], dim=2)
        return pixels, features, None, None


class _VotedPoints(nn.Module):
    """A first pose by vote, the features at its points, the cells, and the vote's logits."""

    cells: Tensor
    positions: Tensor

    def __init__(self, config: HOTNetConfig, backbone: TimmBackbone, points: int) -> None:
        super().__init__()
        fine, middle, last = backbone.widths
        if config.crop.size % (stride := backbone.stride // 2):
            raise InputError(f"the crop size must be a multiple of {stride}")
        self.width, cells = config.width, cell_centres(config.crop.size // stride)
        self.register_buffer("cells", cells, persistent=False)
        self.register_buffer("positions", sine_positions(cells, self.width), persistent=False)
        self.reduce, self.reduce_last = (nn.Conv2d(x, self.width, 1) for x in (middle, last))
        self.block = _block(config, SelfAttention)
        self.vote = Vote(self.width, fine, points, cells)
        self.queries = nn.Embedding(points, self.width)

    def forward(self, maps: list[Tensor], context: Tensor) -> tuple[Tensor, ...]:
        fine, middle, last = maps
        grid = self.reduce(middle) + functional.interpolate(
            self.reduce_last(last), middle.shape[2:]
        )
        cells = self.block(grid.flatten(2).mT, self.positions)
        pose, logits, features = self.vote(cells, fine)
        return pose, features + self.queries.weight, cells + self.positions, logits
