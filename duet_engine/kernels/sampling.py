"""Deformable attention and RoIAlign on a CPU. Both are weighted sums of bilinear samples from a pyramid of maps.

The libraries read such a sample one channel at a time, from far-apart memory. Here a cell's channels lie together.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from duet_engine.kernels.switch import enabled

Sizes = Sequence[Sequence[int]]  # the height and width of each level


def samples_fast(tensor: Tensor) -> bool:
    """Whether the functions here serve this tensor. ONNX's tracer cannot see into a kernel."""
    return tensor.is_cpu and enabled() and not torch.jit.is_tracing()


def sample_sums(cells: Tensor, sizes: Sizes, levels: Tensor, points: Tensor, weights: Tensor) -> Tensor:
    """images x queries x heads x channels. Outside a map, its values are 0.

    `cells` is images x cells x heads x channels: each level row by row, one level after the other.
    `levels` is images x queries x samples: the level that each sample reads.
    `points` is images x queries x heads x samples x 2: x and y in cells, whose centres are whole numbers.
    `weights` is images x queries x heads x samples.
    """
    counts = [height * width for height, width in sizes]
    assert sum(counts) == cells.shape[1]  # the kernels do not check their indices
    grids = np.column_stack([np.cumsum(counts) - counts, sizes])
    cells, points, weights = (tensor.float().contiguous() for tensor in (cells, points, weights))
    return _ByNumba.apply(cells, points, weights, grids, levels.contiguous().numpy())


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


class _ByNumba(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, cells: Tensor, points: Tensor, weights: Tensor, grids: Any, levels: Any) -> Tensor:
        from duet_engine.kernels.cpu_sampling import fill_sums

        context.save_for_backward(cells, points, weights)
        context.layout = grids, levels
        sums = cells.new_zeros(*weights.shape[:3], cells.shape[3])
        fill_sums(*_arrays(cells), grids, levels, *_arrays(points, weights, sums))
        return sums

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_sums: Tensor) -> Any:
        from duet_engine.kernels.cpu_sampling import fill_gradients

        cells, points, weights = context.saved_tensors
        gradients = [torch.zeros_like(tensor) for tensor in (cells, points, weights)]
        fill_gradients(*_arrays(cells), *context.layout, *_arrays(points, weights, d_sums.contiguous(), *gradients))
        return *gradients, None, None


def deformable_attention(cells: Tensor, sizes: Sizes, places: Tensor, weights: Tensor) -> Tensor:
    """images x queries x (heads x channels), as in Zhu et al. (2021).

    `places` are `sample_sums`' points as shares of the image. Each level has as many samples, the finest first.
    """
    images, queries, _, samples = weights.shape
    levels = torch.arange(len(sizes)).repeat_interleave(samples // len(sizes))
    extents = torch.tensor(sizes).flip(1)[levels]
    points = places.float() * extents - 0.5
    return sample_sums(cells, sizes, levels.expand(images, queries, -1), points, weights).flatten(2)


def align_regions(maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, side: int, samples: int) -> Tensor:
    """regions x channels x side x side: torchvision's `roi_align`, with `samples` x `samples` points in each bin.

    `levels` is images x regions: the map that each region is read from. `boxes` are corners, in that map's cells.
    """
    sizes = [level.shape[2:] for level in maps]
    extents = torch.tensor(sizes).flip(1)[levels][:, :, None]
    starts = boxes[:, :, None, :2]
    lengths = (boxes[:, :, None, 2:] - starts).clamp(min=1)
    steps = (torch.arange(side * samples) + 0.5) / (side * samples)
    lines = starts + steps[:, None] * lengths  # images x regions x steps x 2: the x of columns and the y of rows

    # A point within a cell of the map takes the value at its edge. One that is further out counts as 0.
    is_near = (lines >= -1) & (lines <= extents)
    lines = torch.where(is_near, lines.clamp(min=0).minimum(extents - 1), -torch.inf)
    columns = lines[..., 0].unflatten(2, (1, side, 1, samples))
    rows = lines[..., 1].unflatten(2, (side, 1, samples, 1))
    points = torch.stack(torch.broadcast_tensors(columns, rows), -1).view(len(boxes), -1, 1, samples**2, 2)

    cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)[:, :, None]
    levels = levels.repeat_interleave(side**2, dim=1)[..., None].expand(-1, -1, samples**2)
    weights = torch.full(points.shape[:-1], 1 / samples**2)
    bins = sample_sums(cells, sizes, levels, points, weights)
    return bins.view(-1, side, side, cells.shape[3]).permute(0, 3, 1, 2)
