"""The bicubic resize, one axis after the other. PyTorch's own decomposition reads 16 pixels for each of the result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ._separable import resize_by_axes

_SLOPE = -0.75


def _near(distance: Any) -> Any:
    return ((_SLOPE + 2) * distance - (_SLOPE + 3)) * distance * distance + 1


def _far(distance: Any) -> Any:
    return ((_SLOPE * distance - 5 * _SLOPE) * distance + 8 * _SLOPE) * distance - 4 * _SLOPE


def _resize_axis(align_corners: bool, x: Any, axis: int, length: int, ratio: float) -> Any:
    places = torch.arange(length, dtype=x.dtype, device=x.device)
    points = places * ratio if align_corners else (places + 0.5) * ratio - 0.5
    first = points.floor()
    part = (points - first).clamp(0, 1).view(-1, *[1] * (x.dim() - 1 - axis))
    weights = _far(part + 1), _near(part), _near(1 - part), _far(2 - part)
    whole = [slice(None)] * axis
    taps = [x[(*whole, (first + step).clamp(0, x.shape[axis] - 1).long())] for step in (-1, 0, 1, 2)]
    return taps[0] * weights[0] + taps[1] * weights[1] + taps[2] * weights[2] + taps[3] * weights[3]


def resize_bicubic(
    general: Any,
    x: Any,
    size: Sequence[int],
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Any:
    """`general` takes bytes, which PyTorch resizes in fixed point."""
    if not x.is_floating_point():
        return general(x, size, align_corners, scales_h, scales_w)
    result = resize_by_axes(partial(_resize_axis, align_corners), x, size, align_corners, (scales_h, scales_w))
    return result.contiguous(memory_format=torch._prims_common.suggest_memory_format(x))


def resize_bicubic_by_factors(
    general: Any, x: Any, size: Sequence[int] | None, align_corners: bool, factors: Sequence[float] | None
) -> Any:
    lengths = torch._decomp.decompositions.upsample_compute_output_size(x.shape, size, factors)
    return resize_bicubic(general, x, lengths, align_corners, *(factors or ()))
