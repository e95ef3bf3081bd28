"""Resizes whose filter widens with the ratio of the sizes, as decompositions."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._separable import resize_by_axes


def _triangle(distance: Any) -> Any:
    return (1 - distance).clamp(min=0)


def _cubic(distance: Any) -> Any:
    """Keys' filter with a = -0.5, as in Pillow."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def _resize_axis(radius: int, weigh: Callable[[Any], Any], x: Any, axis: int, length: int, ratio: float) -> Any:
    # PyTorch's CPU leaves out an axis whose size stays, whatever its scale.
    if x.is_cpu and length == x.shape[axis]:
        return x
    stretch = torch.sym_max(ratio, 1.0)
    centres = (torch.arange(length, dtype=x.dtype, device=x.device)[:, None] + 0.5) * ratio
    first = (centres - radius * stretch + 0.5).long().clamp(min=0)
    end = (centres + radius * stretch + 0.5).long().clamp(max=x.shape[axis])
    places = first + torch.arange(2 * math.ceil(radius * stretch) + 1, device=x.device)
    is_within = places < end
    weights = torch.where(is_within, weigh(((places - centres + 0.5) / stretch).abs()), 0)
    total = weights.sum(1, keepdim=True)
    weights = torch.where(total != 0, weights / total, 0)
    taps = x.movedim(axis, -1)[..., places.clamp(max=x.shape[axis] - 1)]
    return torch.where(is_within, taps * weights, 0).sum(-1).movedim(-1, axis)


def _resize(
    radius: int,
    weigh: Callable[[Any], Any],
    x: Any,
    size: Sequence[int],
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Any:
    # PyTorch resizes bytes in fixed point.
    if not x.is_floating_point():
        return NotImplemented
    resize_axis = functools.partial(_resize_axis, radius, weigh)
    result = resize_by_axes(resize_axis, x, size, align_corners, (scales_h, scales_w))
    return result.clone(memory_format=torch._prims_common.suggest_memory_format(x))


ANTIALIASED = {
    torch.ops.aten._upsample_bilinear2d_aa.default: functools.partial(_resize, 1, _triangle),
    torch.ops.aten._upsample_bicubic2d_aa.default: functools.partial(_resize, 2, _cubic),
}
