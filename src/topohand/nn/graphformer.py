"""What HandGCNFormer and HandGCNFormer-Mesh share: from a crop to one feature for each query.

A backbone and a Transformer encoder read the image. The Graphformer decoder mixes graph
convolutions over the skeleton with attention, and holds one query for each node.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from topohand.arrays import Float
from topohand.errors import InputError
from topohand.images.crop import CropRule
from topohand.nn.backbones import SmallResNet, TimmBackbone
from topohand.nn.graph import GRAPH_CONVOLUTIONS, Adjacency, GraphConvolution
from topohand.nn.heads import TopologyAwareHead
from topohand.nn.landmark_trunk import LANDMARK_TRUNK, LandmarkTrunk
from topohand.nn.transformer import (
    Block,
    CrossAttention,
    SelfAttention,
    cell_centres,
    check_width,
    perceptron,
    sine_positions,
)


@dataclass(frozen=True)
class GraphformerConfig:
    """The defaults are as published."""

    crop: CropRule = CropRule(size=256, cube=0.28)
    backbone: str = "resnet50.a1_in1k"
    """A timm model; "small" for a plain ResNet of `small_widths`; or, for colour, "mediapipe-trunk"
    for the trunk of MediaPipe's landmark network."""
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
    finer_tokens: bool = False
    """Take tokens from the backbone's last stage but one, with the last stage added in."""
    frozen_stages: int = 0
    """Keep the weights of this many of a backbone's first stages. Batch statistics still move."""
    vote: bool = False
    """Place the joints by a vote of the tokens, and let the decoder refine them."""
    confidence: bool = False
    """Also give presence, side and each joint's expected error."""

    def __post_init__(self) -> None:
        check_width(self.width, self.heads, self.decoder_layers)


@dataclass(frozen=True)
class Confidence:
    presence_logit: Float[Tensor, "n"]
    right_logit: Float[Tensor, "n"]
    """That the hand is a right one as the crop shows it."""
    error: Float[Tensor, "n joints"]
    """Expected, in metres."""


@dataclass(frozen=True)
class Estimate:
    """Joints in crop units."""

    poses: Float[Tensor, "layers n joints 3"]
    """From every decoder layer in training, else from the last alone."""
    first_pose: Float[Tensor, "n joints 3"]
    """The auxiliary pose of Eq. 7."""
    vote_logits: Float[Tensor, "n joints tokens"] | None = None
    confidence: Confidence | None = None


def _backbone(
    config: GraphformerConfig, channels: int, pretrained: bool
) -> SmallResNet | TimmBackbone | LandmarkTrunk:
    if config.backbone == "small":
        return SmallResNet(channels, config.small_widths, stem_stride=3)
    if config.backbone == LANDMARK_TRUNK:
        return LandmarkTrunk(channels, config.frozen_stages)
    return TimmBackbone(channels, config.backbone, pretrained, config.frozen_stages)


class Graphformer(nn.Module):
    cells: Tensor
    positions: Tensor

    def __init__(
        self, config: GraphformerConfig, channels: int, adjacency: Adjacency, pretrained: bool
    ) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.backbone = _backbone(config, channels, pretrained)
        stride = self.backbone.stride // (1 + config.finer_tokens)
        if config.crop.size % stride:
            raise InputError(f"the crop size must be a multiple of {stride}")
        self._token_stage = -1 - config.finer_tokens
        self.fine_width = self.backbone.widths[self._token_stage - 1]
        cells = cell_centres(config.crop.size // stride)
        self.register_buffer("cells", cells, persistent=False)
        self.register_buffer("positions", sine_positions(cells, width), persistent=False)

        self.reduce = nn.Linear(self.backbone.widths[self._token_stage], width)
        if config.finer_tokens:
            self.reduce_last = nn.Conv2d(self.backbone.widths[-1], width, 1)
        self.encoder = nn.ModuleList(
            self._block("SF", adjacency) for _ in range(config.encoder_layers)
        )
        order = config.order if config.decoder == "graphformer" else "SCF"
        self.decoder = nn.ModuleList(
            self._block(order, adjacency) for _ in range(config.decoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(width) if config.norm_first else nn.Identity()
        self.decoder_norm = nn.LayerNorm(width)
        self.queries = nn.Embedding(len(adjacency), width)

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

    def _head(self, adjacency: Adjacency, outputs: int) -> nn.Module:
        width = self.config.width
        if self.config.head == "topology":
            return TopologyAwareHead(width, adjacency, outputs)
        return perceptron(width, width, width, outputs)

    def _finish(self) -> None:
        """Add the layers that come last in every network, and initialise."""
        width = self.config.width
        if self.config.confidence:
            self.verdict = perceptron(2 * width, width, 2)
            self.doubt = perceptron(width, width // 2, 1)
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear) and not name.startswith("backbone"):
                nn.init.xavier_uniform_(module.weight)

    def _encode(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's tokens, the map one stage finer than they are, and the last map."""
        maps = self.backbone(image)
        fine, grid = maps[self._token_stage - 1], maps[self._token_stage]
        memory = self.reduce(grid.flatten(2).mT)
        if self.config.finer_tokens:
            context = functional.interpolate(self.reduce_last(maps[-1]), grid.shape[2:])
            memory = memory + context.flatten(2).mT
        for block in self.encoder:
            memory = block(memory, self.positions)
        return self.encoder_norm(memory), fine, maps[-1]

    def _decode(self, memory: Tensor, start: Tensor | None) -> Tensor:
        """(layers, n, nodes, width). `start` is added to the queries."""
        queries = self.queries.weight
        tokens = queries.expand(memory.shape[0], -1, -1) if start is None else start + queries
        outputs, memory_keys = [], memory + self.positions
        for block in self.decoder:
            tokens = block(tokens, queries, memory_keys, memory)
            outputs.append(tokens)
        return self.decoder_norm(torch.stack(outputs if self.training else outputs[-1:]))

    def _confidence(self, memory: Tensor, joints: Tensor) -> Confidence | None:
        if not self.config.confidence:
            return None
        summary = torch.cat([memory.mean(1), joints.mean(1)], dim=1)
        presence, right = self.verdict(summary).float().unbind(1)
        return Confidence(presence, right, 0.01 * self.doubt(joints)[..., 0].float().exp())
