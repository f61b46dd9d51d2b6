"""The sampling kernel against the library functions that it stands in for."""

import pytest
import torch
from torchvision.ops import roi_align
from ultralytics.nn.modules.utils import multi_scale_deformable_attn_pytorch

from duet_engine.kernels.sampling import align_regions, deformable_attention

SIZES = [(9, 14), (5, 7), (1, 2)]


def assert_same_with_gradients(ours, theirs, inputs):
    incoming = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(result, inputs, incoming) for result in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


def attention_inputs(channels):
    cells = torch.randn(2, sum(height * width for height, width in SIZES), 3, channels)
    places = 1.6 * torch.rand(2, 11, 3, 4 * len(SIZES), 2) - 0.3  # many lie outside the image
    return cells, places, torch.rand(places.shape[:-1])


@pytest.mark.parametrize("channels", [1, 5, 32])
def test_deformable_attention_is_the_librarys(channels):
    torch.manual_seed(channels)
    cells, places, weights = inputs = [tensor.requires_grad_() for tensor in attention_inputs(channels)]
    theirs = multi_scale_deformable_attn_pytorch(cells, SIZES, places, weights)
    assert_same_with_gradients(deformable_attention(cells, SIZES, places, weights), theirs, inputs)


@pytest.mark.parametrize("wild", [torch.nan, torch.inf, -torch.inf, 1e30])
def test_a_diverged_point_reads_no_memory(wild):
    cells, places, weights = attention_inputs(4)
    found = deformable_attention(cells.requires_grad_(), SIZES, torch.full_like(places, wild), weights)
    found.sum().backward()
    assert not found.any()
    assert not cells.grad.any()


@pytest.mark.parametrize("seed", range(3))
def test_regions_are_torchvisions(seed):
    torch.manual_seed(seed)
    maps = [torch.randn(2, 6, *size, requires_grad=True) for size in SIZES]
    starts = 16 * torch.rand(2, 30, 2) - 3
    boxes = torch.cat([starts, starts + 8 * torch.rand(2, 30, 2) ** 2], 2)  # some cross an edge, and some are tiny
    boxes[:, 0] = 0  # padding
    levels = torch.randint(len(SIZES), (2, 30))

    from_each_level = torch.stack([roi_align(level, list(boxes), 7, sampling_ratio=2) for level in maps])
    theirs = from_each_level[levels.flatten(), torch.arange(60)]
    assert_same_with_gradients(align_regions(maps, boxes, levels, 7, 2), theirs, maps)
