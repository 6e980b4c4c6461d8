from dataclasses import replace

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from topohand.geometry.skeleton import Skeleton
from topohand.images.crop import Crop, CropRule
from topohand.nn.graphformer import Estimate
from topohand.nn.handgcnformer import HandGCNFormer, HandGCNFormerConfig
from topohand.synth.samples import Crops
from topohand.train.presets import PRESETS
from topohand.train.recipes.depth import paper_pose_loss

TINY = HandGCNFormerConfig(
    crop=CropRule(48, 0.28),
    backbone="small",
    small_widths=(4, 8, 8),
    width=16,
    heads=2,
    feed_forward=32,
    encoder_layers=1,
    decoder_layers=2,
)


def test_the_paper_preset_has_the_published_size():
    network = PRESETS["depth-paper"][1].network().eval()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        estimate = network(torch.zeros(1, 256, 256))
    assert estimate.poses.shape == (1, 1, 21, 3)
    assert counter.get_total_flops() / 2 == pytest.approx(5.71e9, rel=0.02)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(
        33.04e6, rel=0.05
    )


ATTENTION = ["SelfAttention", "CrossAttention"]


@pytest.mark.parametrize(
    ("fields", "block", "head"),
    [
        ({"decoder": "detr", "head": "mlp"}, [*ATTENTION, "Linear"], "Sequential"),
        ({"head": "mlp"}, ["NoffGConv", *ATTENTION], "Sequential"),
        ({"decoder": "detr"}, [*ATTENTION, "Linear"], "TopologyAwareHead"),
        ({}, ["NoffGConv", *ATTENTION], "TopologyAwareHead"),
        ({"graph_convolution": "vanilla"}, ["VanillaGConv", *ATTENTION], "TopologyAwareHead"),
        ({"graph_convolution": "chebyshev-1"}, ["ChebGConv", *ATTENTION], "TopologyAwareHead"),
        ({"graph_convolution": "chebyshev-2"}, ["ChebGConv", *ATTENTION], "TopologyAwareHead"),
        ({"graph_convolution": "semantic"}, ["SemGConv", *ATTENTION], "TopologyAwareHead"),
        ({"order": "SNC"}, [ATTENTION[0], "NoffGConv", ATTENTION[1]], "TopologyAwareHead"),
        ({"order": "SCN"}, [*ATTENTION, "NoffGConv"], "TopologyAwareHead"),
    ],
)
def test_every_row_of_tables_1_to_3(fields, block, head):
    network = HandGCNFormer(replace(TINY, **fields))
    layers = [x[0] if isinstance(x, torch.nn.Sequential) else x for x in network.decoder[0].layers]
    assert [type(layer).__name__ for layer in layers] == block
    assert type(network.head).__name__ == head
    estimate = network(torch.rand(2, 48, 48))
    (estimate.poses.square().sum() + estimate.first_pose.sum()).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("vote", [False, True])
def test_any_skeleton(vote):
    star = Skeleton(("palm", "a", "b", "c", "loose"), ((0, 1), (0, 2), (0, 3)))
    estimate = HandGCNFormer(replace(TINY, vote=vote), star)(torch.rand(3, 48, 48))
    assert estimate.poses.shape == (2, 3, 5, 3)
    assert estimate.poses.isfinite().all()


def test_the_loss_is_equations_6_to_8():
    centre, yes = torch.tensor([[0.0, 0, 1]]), torch.tensor([True])
    crop = Crop.look_at(TINY.crop, centre, torch.tensor([[0.0, -1, 0]]), ~yes)
    batch = Crops(torch.zeros(1, 48, 48), crop, centre[None], yes, ~yes, yes)
    aside, behind, close = torch.tensor([[0.3, 0, 0], [0, 0, 0.6], [0, 0.006, 0]]).view(3, 1, 1, 3)
    terms = paper_pose_loss(Estimate(torch.stack([aside, behind]), close), batch)
    # Beyond the knee of 0.01, a miss costs itself less 0.005; 2D has two axes and 3D has three.
    assert terms["regression"] == pytest.approx(0.295 / 2 + 0.295 / 3 + 0.595 / 3)
    assert terms["auxiliary"] == pytest.approx(0.006**2 / 0.02 * (1 / 2 + 1 / 3), rel=1e-3)
