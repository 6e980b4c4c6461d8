"""HandGCNFormer (Wang et al., 2024): a depth crop to joints, over any skeleton.

A backbone and a Transformer encoder read the picture. A Graphformer decoder, which mixes graph
convolutions over the skeleton with attention, holds one query for each joint, and a graph head
turns the queries into coordinates. Input and output are in crop units.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn

from topohand.crop import CropRule
from topohand.errors import InputError
from topohand.nn.backbones import SmallResNet, TimmBackbone, with_slopes
from topohand.nn.graph import GRAPH_CONVOLUTIONS, GraphConvolution
from topohand.nn.heads import TopologyAwareHead, Vote
from topohand.nn.transformer import (
    Block,
    CrossAttention,
    SelfAttention,
    cell_centres,
    perceptron,
    sine_positions,
)
from topohand.skeleton import HAND, Skeleton

_FIRST_POSE_WIDTH = 384
"""Not given in the paper; this brings the parameter count to Table 1's."""


@dataclass(frozen=True)
class HandGCNFormerConfig:
    """The defaults are the published network."""

    crop: CropRule = CropRule(size=256, cube=0.28)
    backbone: str = "resnet50.a1_in1k"
    """A timm model, or "small" for a plain ResNet of `small_widths`."""
    small_widths: tuple[int, ...] = (24, 48, 96)
    width: int = 256
    heads: int = 8
    feed_forward: int = 2048
    encoder_layers: int = 4
    decoder_layers: int = 4
    decoder: Literal["graphformer", "detr"] = "graphformer"
    """Table 1. The baseline is "detr" with the "mlp" head."""
    head: Literal["topology", "mlp"] = "topology"
    """Table 1."""
    graph_convolution: GraphConvolution = "noff"
    """Table 2."""
    order: Literal["NSC", "SNC", "SCN"] = "NSC"
    """Table 3: graph convolution (N), self-attention (S) and cross-attention (C)."""
    norm_first: bool = False
    """Normalise before each layer rather than after it. Not in the paper, like those below."""
    slopes: bool = False
    """Show the backbone the surface's slopes as well as its depth."""
    vote: bool = False
    """Take the first pose from a vote of the tokens, and let the decoder refine it."""
    confidence: bool = False
    """Also give presence, side and each joint's expected error."""

    def __post_init__(self) -> None:
        if min(self.width, self.heads, self.decoder_layers) < 1:
            raise InputError("the width, heads and decoder layers must each be at least 1")
        if self.width % self.heads or self.width % 4:
            raise InputError(f"the width must be a multiple of 4 and of the {self.heads} heads")


@dataclass(frozen=True)
class Confidence:
    presence_logit: Float[Tensor, "n"]
    right_logit: Float[Tensor, "n"]
    """That the hand is a right one as the crop shows it."""
    error: Float[Tensor, "n joints"]
    """Expected, in metres."""


@dataclass(frozen=True)
class Estimate:
    poses: Float[Tensor, "layers n joints 3"]
    """From every decoder layer in training, else from the last alone."""
    first_pose: Float[Tensor, "n joints 3"]
    """The auxiliary pose of Eq. 7."""
    vote_logits: Float[Tensor, "n joints tokens"] | None = None
    confidence: Confidence | None = None


class HandGCNFormer(nn.Module):
    cells: Tensor
    positions: Tensor

    def __init__(
        self, config: HandGCNFormerConfig, skeleton: Skeleton = HAND, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.config = config
        width, joints, channels = config.width, len(skeleton.names), 3 if config.slopes else 1
        adjacency = torch.from_numpy(skeleton.adjacency())
        self.backbone = (
            SmallResNet(channels, config.small_widths, stem_stride=3)
            if config.backbone == "small"
            else TimmBackbone(channels, config.backbone, pretrained)
        )
        if config.crop.size % self.backbone.stride:
            raise InputError(f"the crop size must be a multiple of {self.backbone.stride}")
        fine_width, coarse_width = self.backbone.widths[-2:]
        cells = cell_centres(config.crop.size // self.backbone.stride)
        self.register_buffer("cells", cells, persistent=False)
        self.register_buffer("positions", sine_positions(cells, width), persistent=False)

        self.reduce = nn.Linear(coarse_width, width)
        self.encoder = nn.ModuleList(
            self._block("SF", adjacency) for _ in range(config.encoder_layers)
        )
        order = config.order if config.decoder == "graphformer" else "SCF"
        self.decoder = nn.ModuleList(
            self._block(order, adjacency) for _ in range(config.decoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(width) if config.norm_first else nn.Identity()
        self.decoder_norm = nn.LayerNorm(width)
        self.queries = nn.Embedding(joints, width)
        self.head = (
            TopologyAwareHead(width, adjacency, 3)
            if config.head == "topology"
            else perceptron(width, width, width, 3)
        )
        self.first_pose = (
            Vote(width, fine_width, joints, cells)
            if config.vote
            else perceptron(coarse_width, _FIRST_POSE_WIDTH, _FIRST_POSE_WIDTH, joints * 3)
        )
        if config.confidence:
            self.verdict = perceptron(2 * width, width, 2)
            self.doubt = perceptron(width, width // 2, 1)
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear) and not name.startswith("backbone"):
                nn.init.xavier_uniform_(module.weight)

    def _block(self, letters: str, adjacency: Tensor) -> Block:
        config, width = self.config, self.config.width
        convolution = GRAPH_CONVOLUTIONS[config.graph_convolution]
        makers = {
            "N": lambda: nn.Sequential(convolution(width, adjacency), nn.ReLU()),
            "S": lambda: SelfAttention(width, config.heads),
            "C": lambda: CrossAttention(width, config.heads),
            "F": lambda: perceptron(width, config.feed_forward, width),
        }
        return Block(width, [makers[letter]() for letter in letters], config.norm_first)

    def forward(self, depth: Float[Tensor, "n size size"]) -> Estimate:
        picture = depth[:, None]
        if self.config.slopes:
            picture = with_slopes(picture, gain=self.config.crop.size / 2)
        fine, coarse = self.backbone(picture)[-2:]

        memory = self.reduce(coarse.flatten(2).mT)
        for block in self.encoder:
            memory = block(memory, self.positions)
        memory = self.encoder_norm(memory)

        if self.config.vote:
            first_pose, vote_logits, tokens = self.first_pose(memory, fine)
            tokens = tokens + self.queries.weight
        else:
            first_pose, vote_logits = (
                self.first_pose(coarse.mean((2, 3))).unflatten(1, (-1, 3)),
                None,
            )
            tokens = self.queries.weight.expand(depth.shape[0], -1, -1)

        outputs, memory_keys = [], memory + self.positions
        for block in self.decoder:
            tokens = block(tokens, self.queries.weight, memory_keys, memory)
            outputs.append(tokens)
        features = self.decoder_norm(torch.stack(outputs if self.training else outputs[-1:]))
        poses = self.head(features).float()
        if self.config.vote:
            poses = first_pose + 0.05 * poses
        if not self.config.confidence:
            return Estimate(poses, first_pose.float(), vote_logits)

        summary = torch.cat([memory.mean(1), features[-1].mean(1)], dim=1)
        presence, right = self.verdict(summary).float().unbind(1)
        error = 0.01 * self.doubt(features[-1])[..., 0].float().exp()
        return Estimate(poses, first_pose.float(), vote_logits, Confidence(presence, right, error))
