"""`grid_sample` of a volume as a decomposition. PyTorch has one only for images."""

import itertools
import math
from typing import Any

import torch

_LINEAR, _NEAREST = 0, 1
_ZEROS, _REFLECTION = 0, 2


def _position(coordinate: Any, length: Any, padding: int, align_corners: bool) -> Any:
    """From -1 to 1 across the volume, to a number of voxels."""
    start, span = (0, length - 1) if align_corners else (-0.5, length)
    x = (coordinate + 1) / 2 * span if align_corners else ((coordinate + 1) * span - 1) / 2
    if padding == _REFLECTION and span != 0:
        distance = (x - start).abs()
        rest = distance.fmod(span)
        x = torch.where((distance / span).floor() % 2 == 0, rest, span - rest) + start
    return x if padding == _ZEROS else x.clamp(0, length - 1)


def _neighbours(x: Any, length: Any, is_nearest: bool) -> list[tuple[Any, Any, Any]]:
    """Along one axis: each voxel's index, its weight, and whether it lies inside."""
    low = x.floor()
    places = [(x.round(), 1)] if is_nearest else [(low, low + 1 - x), (low + 1, x - low)]
    found = []
    for place, weight in places:
        is_inside = (place >= 0) & (place <= length - 1)
        found.append((torch.where(is_inside, place, 0).long(), weight, is_inside))
    return found


def sample_volume(volume: Any, grid: Any, mode: int, padding: int, align_corners: bool) -> Any:
    if mode not in (_LINEAR, _NEAREST):
        return NotImplemented
    dtype = torch.promote_types(volume.dtype, torch.float32)
    # The grid lists its coordinates from the last axis to the first.
    axes = [
        _neighbours(
            _position(grid[:, None, ..., 2 - axis].to(dtype), length, padding, align_corners), length, mode == _NEAREST
        )
        for axis, length in enumerate(volume.shape[2:])
    ]
    batch, channel = (torch.arange(it, device=volume.device) for it in volume.shape[:2])
    total: Any = 0
    for corner in itertools.product(*axes):
        indices, weights, (first, second, third) = zip(*corner, strict=True)
        voxels = volume[(batch.view(-1, 1, 1, 1, 1), channel.view(-1, 1, 1, 1), *indices)]
        total = total + torch.where(first & second & third, voxels.to(dtype) * math.prod(weights), 0)
    return total.to(volume.dtype).contiguous()
