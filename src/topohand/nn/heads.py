"""Layers that turn features into joints, or into votes for a hand."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from topohand.arrays import Float
from topohand.nn.backbones import SmallResNet, TimmBackbone, conv_norm
from topohand.nn.graph import Adjacency, SemGConv

REFINEMENT = 0.05
"""Crop units by which the decoder moves a voted joint, for each unit of its output."""


class TopologyAwareHead(nn.Module):
    """Section 3.5: three residual semantic graph convolutions, then a projection."""

    def __init__(self, width: int, adjacency: Adjacency, outputs: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(SemGConv(width, adjacency) for _ in range(3))
        self.projection = nn.Linear(width, outputs)

    def forward(self, features: Float[Tensor, "*batch joints width"]) -> Tensor:
        for convolution in self.convolutions:
            features = features + convolution(features).relu()
        return self.projection(features)


class Vote(nn.Module):
    """A first pose by weighted vote of the image's tokens, and a query for each joint from it.

    Not in the paper. The decoder then starts from what lies at each joint and only has to refine
    it, which a small network learns far sooner than attending from nothing.
    """

    cells: Tensor

    def __init__(self, width: int, fine_width: int, joints: int, cells: Tensor) -> None:
        super().__init__()
        self.register_buffer("cells", functional.pad(cells, (0, 1)), persistent=False)
        self.weight = nn.Linear(width, joints)
        self.offset = nn.Linear(width, joints * 3)
        self.query = nn.Linear(width + fine_width + 3, width)

    def forward(self, tokens: Tensor, fine: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pose (n, joints, 3), the vote's logits (n, joints, tokens), and the queries."""
        logits = self.weight(tokens).mT.float()
        weights = logits.softmax(-1)
        pooled = weights @ tokens
        # Offsets are linear in the tokens, so pooling first gives the mean vote at less cost.
        matrices = self.offset.weight.unflatten(0, (-1, 3))
        with torch.autocast(tokens.device.type, enabled=False):
            offsets = (pooled.float()[:, :, None] * matrices).sum(-1) + self.offset.bias.view(-1, 3)
            pose = weights @ self.cells + 0.3 * offsets
        place = pose.detach()
        detail = functional.grid_sample(fine, place[:, None, :, :2], align_corners=False)[
            :, :, 0
        ].mT
        return pose, logits, self.query(torch.cat([pooled, detail, 3 * place], dim=-1))


class VotingNetwork(nn.Module):
    """Blends a backbone's maps from coarse to fine, and reads some numbers at each fine cell."""

    stride: int
    """Pixels between voters."""

    def __init__(self, backbone: SmallResNet | TimmBackbone, outputs: int) -> None:
        super().__init__()
        self.backbone = backbone
        widths = self.backbone.widths[::-1]
        self.narrow = nn.ModuleList(map(conv_norm, widths[:-1], widths[1:], [1] * len(widths)))
        self.blend = nn.ModuleList(conv_norm(width, width) for width in widths[1:])
        self.vote = nn.Conv2d(widths[-1], outputs, 1)

    def _votes(self, image: Tensor) -> Float[Tensor, "n rows columns outputs"]:
        *finer, features = self.backbone(image)
        for narrow, blend, skip in zip(self.narrow, self.blend, reversed(finer), strict=True):
            features = functional.interpolate(narrow(features), scale_factor=2.0) + skip
            features = blend(features.relu_()).relu_()
        return self.vote(features).float().permute(0, 2, 3, 1)
