"""Weighted sums of bilinear samples, compiled by Numba for the CPU. `sampling.sample_sums` describes the arrays.

One thread does all the work on one head of one image, so results do not depend on the thread count.
The four cells around a point are a (upper left), b (upper right), c (lower left) and d (lower right).
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange
from numpy import float32

from duet_engine.kernels.cpu_math import MATH, Array, kernel

Inputs = tuple[Array, Array, Array, Array, Array]
Gradients = tuple[Array, Array, Array]


@njit(inline="always", **MATH)
def _neighbours(position: Any, length: int) -> Any:
    """Along one axis, the cell before a point and the one after: each one's index, its share, and that share's slope.

    A cell outside the map has no share, and the index of a cell inside.
    """
    before = math.floor(position)
    fraction = position - float32(before)
    has_before = float32(before >= 0)
    has_after = float32(before + 1 < length)
    indices = max(before, 0), min(before + 1, length - 1)
    shares = (float32(1) - fraction) * has_before, fraction * has_after
    slopes = -has_before, has_after
    return indices, shares, slopes


@njit(inline="always", **MATH)
def _is_on_map(x: Any, y: Any, width: int, height: int) -> bool:
    """NaN is not, and so never becomes an index."""
    return -1 <= x < width and -1 <= y < height


@njit(inline="always", **MATH)
def _around(first_cell: int, width: int, columns: Any, rows: Any) -> Any:
    upper = first_cell + rows[0] * width
    lower = first_cell + rows[1] * width
    return upper + columns[0], upper + columns[1], lower + columns[0], lower + columns[1]


@njit(inline="always", **MATH)
def _products(across: Any, down: Any) -> Any:
    return across[0] * down[0], across[1] * down[0], across[0] * down[1], across[1] * down[1]


@njit(inline="always", **MATH)
def _dot(first: Any, second: Any) -> Any:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2] + first[3] * second[3]


@njit(inline="always", **MATH)
def _values(cells: Array, around: Any, head: int, channel: int) -> Any:
    a, b, c, d = around
    return cells[a, head, channel], cells[b, head, channel], cells[c, head, channel], cells[d, head, channel]


@njit(cache=True, nogil=True, **MATH)
def _forward(inputs: Inputs, sums: Array, image: int, head: int) -> None:
    cells, grids, levels, points, weights = inputs
    cells = cells[image]
    for query, sample in np.ndindex(levels.shape[1:]):
        at = image, query, head, sample
        first_cell, height, width = grids[levels[image, query, sample]]
        x, y = points[at]
        if not _is_on_map(x, y, width, height):
            continue
        columns, across, _ = _neighbours(x, width)
        rows, down, _ = _neighbours(y, height)
        around = _around(first_cell, width, columns, rows)
        shares = _products(across, down)
        weight = weights[at]
        for channel in range(cells.shape[2]):
            sums[image, query, head, channel] += weight * _dot(shares, _values(cells, around, head, channel))


@njit(cache=True, nogil=True, **MATH)
def _backward(inputs: Inputs, d_sums: Array, gradients: Gradients, image: int, head: int) -> None:
    cells, grids, levels, points, weights = inputs
    d_cells, d_points, d_weights = gradients
    cells = cells[image]
    d_sums = d_sums[image]
    for query, sample in np.ndindex(levels.shape[1:]):
        at = image, query, head, sample
        first_cell, height, width = grids[levels[image, query, sample]]
        x, y = points[at]
        if not _is_on_map(x, y, width, height):
            continue
        columns, across, slopes_across = _neighbours(x, width)
        rows, down, slopes_down = _neighbours(y, height)
        around = _around(first_cell, width, columns, rows)
        shares = _products(across, down)
        weight = weights[at]

        d_a = d_b = d_c = d_d = float32(0)
        for channel in range(cells.shape[2]):
            a, b, c, d = _values(cells, around, head, channel)
            incoming = d_sums[query, head, channel]
            d_a += incoming * a
            d_b += incoming * b
            d_c += incoming * c
            d_d += incoming * d
        d_shares = d_a, d_b, d_c, d_d
        d_weights[at] = _dot(d_shares, shares)
        d_points[image, query, head, sample, 0] = weight * _dot(d_shares, _products(slopes_across, down))
        d_points[image, query, head, sample, 1] = weight * _dot(d_shares, _products(across, slopes_down))

        for corner in range(len(around)):
            cell = around[corner]
            share = weight * shares[corner]
            for channel in range(cells.shape[2]):
                d_cells[image, cell, head, channel] += share * d_sums[query, head, channel]


@kernel
def fill_sums(cells: Array, grids: Array, levels: Array, points: Array, weights: Array, sums: Array) -> None:
    """`sums` must be all zero."""
    images, _, heads, _ = sums.shape
    for job in prange(images * heads):
        _forward((cells, grids, levels, points, weights), sums, job // heads, job % heads)


@kernel
def fill_gradients(
    cells: Array,
    grids: Array,
    levels: Array,
    points: Array,
    weights: Array,
    d_sums: Array,
    d_cells: Array,
    d_points: Array,
    d_weights: Array,
) -> None:
    """The last three are the gradients of `cells`, `points` and `weights`. They must be all zero."""
    images, _, heads, _ = d_sums.shape
    for job in prange(images * heads):
        inputs = cells, grids, levels, points, weights
        _backward(inputs, d_sums, (d_cells, d_points, d_weights), job // heads, job % heads)
