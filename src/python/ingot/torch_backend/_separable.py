"""What the resizes of an image share that take one axis after the other."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def resize_by_axes(
    resize_axis: Callable[[Any, int, int, float], Any],
    x: Any,
    size: Sequence[int],
    align_corners: bool,
    scales: tuple[float | None, float | None],
) -> Any:
    """`resize_axis` gets wide floats, an axis, its new length, and the source elements for each new one."""
    result = x.to(torch.promote_types(x.dtype, torch.float32))
    for axis in (3, 2):
        length, scale = size[axis - 2], scales[axis - 2]
        if align_corners:
            ratio = (x.shape[axis] - 1) / (length - 1) if length > 1 else 0.0
        else:
            ratio = 1 / scale if scale else x.shape[axis] / length
        result = resize_axis(result, axis, length, ratio)
    return result.to(x.dtype)
