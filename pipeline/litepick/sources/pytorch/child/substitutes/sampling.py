"""Sampling a picture at computed points, with ops that a GPU delegate takes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .table import constant, replaces

aten = torch.ops.aten

# The numbers by which the op names its modes.
_BILINEAR, _NEAREST = 0, 1
_ZEROS, _BORDER, _REFLECTION = 0, 1, 2
# A pixel's index is computed as a float32, which holds every whole number up to this one.
_MAX_PIXELS = 2**24


@replaces(aten.grid_sampler, aten.grid_sampler_2d)
def sample_by_gathering(picture: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Any:
    """grid_sample(picture, grid) -> sum(gather(pixels, index of a neighbour) * its weight), over a point's neighbours

    The converter's own form does arithmetic on integers and bools, and uses GATHER_ND.
    """
    if picture.dim() != 4 or mode not in (_BILINEAR, _NEAREST):
        return NotImplemented
    batch, channels, height, width = picture.shape
    if min(height, width) < 2 or batch * height * width > _MAX_PIXELS:
        return NotImplemented
    points = grid.reshape(1, batch, -1, 2)
    columns = _neighbours(_position(points[..., :1], width, padding, align_corners), width, mode)
    rows = _neighbours(_position(points[..., 1:], height, padding, align_corners), height, mode)
    pixels = picture.permute(0, 2, 3, 1).reshape(1, 1, -1, channels)
    terms = []
    for row, row_weight in rows:
        row_start = row * width
        if batch > 1:
            row_start = row_start + constant(np.arange(batch).reshape(1, -1, 1, 1) * height * width)
        for column, column_weight in columns:
            indices = (row_start + column).reshape(-1).to(torch.int32)
            # `index_select` would bring checks of the bounds, in integers.
            neighbour = torch.ops.tfl.gather(pixels, indices, 2).reshape(1, batch, -1, channels)
            terms.append(neighbour * (row_weight * column_weight))
    return sum(terms[1:], terms[0]).reshape(*grid.shape[:3], channels).permute(0, 3, 1, 2)


@replaces(aten.affine_grid_generator)
def affine_grid_as_product(theta: Tensor, size: list[int], align_corners: bool) -> Any:
    """affine_grid(theta) -> (theta @ the constant points (x, y, 1)).T"""
    if len(size) != 4 or min(size[2:]) < 2:
        return NotImplemented
    batch, _, height, width = size
    ys, xs = (np.linspace(-1, 1, length) * (1 if align_corners else 1 - 1 / length) for length in (height, width))
    points = np.stack([*np.meshgrid(xs, ys), np.ones((height, width))], -1).reshape(-1, 3)
    return functional.linear(theta, constant(points)).transpose(1, 2).reshape(batch, height, width, 2)


@replaces(aten.upsample_nearest2d.vec)
def nearest_by_gathering(picture: Tensor, _: Any, scales: list[float] | None) -> Any:
    """interpolate(picture, scale_factor) -> picture[rows][columns], if a side times its factor is no whole number

    PyTorch then places the new pixels by the factor, and the converter by the ratio of the two sizes.
    """
    if not scales or _gives_whole_sizes(picture, scales):
        return NotImplemented
    for axis, scale in enumerate(scales, 2):
        length = picture.shape[axis]
        new_length = int(length * scale)
        # PyTorch ignores the factor for a side that keeps or doubles its length.
        step = length / new_length if new_length in (length, 2 * length) else 1 / scale
        indices = np.arange(new_length, dtype=np.float32) * np.float32(step)
        picture = torch.ops.tfl.gather(picture, torch.tensor(indices.astype(np.int32).clip(max=length - 1)), axis)
    return picture


@replaces(aten.upsample_bilinear2d.vec)
def bilinear_as_products(picture: Tensor, _: Any, align_corners: bool, scales: list[float] | None) -> Any:
    """interpolate(picture, scale_factor) -> a matrix @ picture @ a matrix, in the same case as for the nearest pixel"""
    if align_corners or not scales or _gives_whole_sizes(picture, scales):
        return NotImplemented
    for scale in reversed(scales):
        length = picture.shape[-1]
        if int(length * scale) != length:  # PyTorch does not move the pixels of a side that keeps its length
            positions = ((np.arange(int(length * scale)) + 0.5) / scale - 0.5).clip(0, length - 1)
            weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(length)), 0)
            picture = functional.linear(picture, constant(weights))
        picture = picture.transpose(2, 3)
    return picture


def _gives_whole_sizes(picture: Tensor, scales: list[float]) -> bool:
    return all((length * scale) % 1 < 1e-6 for length, scale in zip(picture.shape[2:], scales, strict=True))


def _position(coordinate: Tensor, length: int, padding: int, align_corners: bool) -> Tensor:
    """Turns a coordinate from -1 to 1 into a position in pixels."""
    if padding == _REFLECTION:
        # A triangle wave with a period of 4, which equals the coordinate from -1 to 1.
        coordinate = 1 - (coordinate - 4 * torch.floor((coordinate + 1) / 4) - 1).abs()
    position = (coordinate + 1) * ((length - 1) / 2) if align_corners else (coordinate + 1) * (length / 2) - 0.5
    # With zeros as padding, every position that is a whole pixel outside the picture gives the same result.
    return position.clamp(-1, length) if padding == _ZEROS else position.clamp(0, length - 1)


def _neighbours(position: Tensor, length: int, mode: int) -> list[tuple[Tensor, Tensor]]:
    """Returns the index and the weight of each pixel that is read along one axis. All lie inside the picture."""
    if mode == _NEAREST:
        position = torch.round(position)
        indices = [position.clamp(0, length - 1)]
    else:
        first = torch.floor(position).clamp(0, length - 2)
        indices = [first, first + 1]
    return [(index, torch.relu(1 - (position - index).abs())) for index in indices]
