"""The layers against the paper's equations, worked by hand on the path 0 - 1 - 2."""

import math

import pytest
import torch

from topohand.nn.graph import ChebGConv, NoffGConv, SemGConv, VanillaGConv
from topohand.nn.transformer import Attention, Block, CrossAttention, SelfAttention

PATH = torch.tensor([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
X = torch.tensor([[1.0], [2.0], [4.0]])
# With self-loops the degrees are 2, 3, 2, so each edge weighs 1 / sqrt(6).
MIXED = [1 / 2 + 2 / 6**0.5, 2 / 3 + 5 / 6**0.5, 2 + 2 / 6**0.5]


def with_weights(linear, *weights):
    linear.weight.data = torch.tensor(weights, dtype=torch.float32).view_as(linear.weight)
    if linear.bias is not None:
        linear.bias.data.zero_()


def values(tensor):
    return tensor.flatten().tolist()


def test_vanilla_is_equation_3():
    layer = VanillaGConv(1, PATH)
    with_weights(layer.linear, 3)
    assert values(layer(X)) == pytest.approx([3 * mixed for mixed in MIXED])


def test_noffgconv_is_equation_4():
    layer = NoffGConv(1, PATH)
    with_weights(layer.node, 10)
    with_weights(layer.offset.linear, -1)
    assert values(layer(X)) == pytest.approx([10 - MIXED[0], 20 - MIXED[1], 40 - MIXED[2]])


def test_semgconv_is_equation_5():
    layer = SemGConv(1, PATH)
    with_weights(layer.linear, 2)
    # The 99s are between joints that share no bone, and must count for nothing.
    layer.affinity.data = torch.tensor([[3.0, 1, 99], [1, 2, 5], [99, 1, 1]]).log()
    assert values(layer(X)) == pytest.approx([2 * 5 / 4, 2 * 25 / 8, 2 * 3])


def test_chebyshev_polynomials():
    """The path's largest eigenvalue is 2, so T1 = -A / sqrt(2), and T2 swaps the two ends."""
    layer = ChebGConv(1, PATH, order=2)
    with_weights(layer.linear, 1, 10, 100)
    expected = [1 - 20 / 2**0.5 + 400, 2 - 50 / 2**0.5 + 200, 4 - 20 / 2**0.5 + 100]
    assert values(layer(X)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("make", [VanillaGConv, NoffGConv, SemGConv])
def test_an_isolated_node_hears_only_itself(make):
    layer = make(4, torch.block_diag(PATH, torch.zeros(1, 1)))
    features = torch.arange(16.0).view(4, 4)
    others_changed = features * torch.tensor([[5.0], [6], [7], [1]])
    assert values(layer(features)[3]) == pytest.approx(values(layer(others_changed)[3]))


def test_attention_is_equation_1():
    attention = Attention(1, heads=1)
    for linear in attention.children():
        with_weights(linear, 1)
    query, keys = torch.tensor([[[math.log(2)]]]), X[None]
    # The softmax weighs the keys 1, 2 and 4 as 2, 4 and 16.
    assert values(attention(query, keys, keys)) == pytest.approx([(2 + 8 + 64) / 22])


def test_a_detr_block_matches_torchs_own():
    torch.manual_seed(0)
    theirs = torch.nn.TransformerDecoderLayer(8, 2, 16, dropout=0, batch_first=True)
    attentions = SelfAttention(8, 2), CrossAttention(8, 2)
    for ours, reference in zip(attentions, (theirs.self_attn, theirs.multihead_attn), strict=True):
        ours.out.load_state_dict(reference.out_proj.state_dict())
        for linear, weight in zip(
            (ours.query, ours.key, ours.value), reference.in_proj_weight.chunk(3), strict=True
        ):
            with_weights(linear, *values(weight))
    feed_forward = torch.nn.Sequential(theirs.linear1, torch.nn.ReLU(), theirs.linear2)
    block = Block(8, [*attentions, feed_forward], norm_first=False)
    tokens, memory = torch.randn(2, 3, 8), torch.randn(2, 5, 8)
    torch.testing.assert_close(
        block(tokens, torch.zeros(8), memory, memory), theirs(tokens, memory)
    )
