"""A matrix product in Triton, tuned for each shape. With `DISABLE_MMA_V3=1` it uses `mma.sync` on a Hopper too."""

from typing import Any

import torch
import triton
import triton.language as tl

# Rows, columns, K, warps and stages.
TILES = [
    (128, 256, 64, 8, 3),
    (128, 256, 64, 8, 4),
    (256, 128, 64, 8, 3),
    (256, 128, 64, 8, 4),
    (128, 128, 64, 4, 3),
    (128, 128, 64, 8, 4),
    (128, 128, 32, 4, 4),
    (64, 256, 32, 4, 4),
    (128, 64, 64, 4, 4),
]
CONFIGS = [triton.Config({"rows": m, "columns": n, "step": k}, warps, stages) for m, n, k, warps, stages in TILES]


def _kernel(
    x: tl.tensor,
    w: tl.tensor,
    y: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    k: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    step: tl.constexpr,
) -> None:
    # Blocks go down bands of 8 rows of tiles, so that neighbours share operands in the L2 cache.
    down, across = tl.swizzle2d(
        tl.program_id(0) // tl.cdiv(n, columns),
        tl.program_id(0) % tl.cdiv(n, columns),
        tl.cdiv(m, rows),
        tl.cdiv(n, columns),
        8,
    )
    row, column = down * rows + tl.arange(0, rows), across * columns + tl.arange(0, columns)
    left = x + (row % m)[:, None] * k + tl.arange(0, step)[None, :]
    right = w + (column % n)[None, :] * k + tl.arange(0, step)[:, None]
    sums = tl.zeros((rows, columns), tl.float32)
    for first in range(0, k, step):
        sums = tl.dot(tl.load(left + first), tl.load(right + first), sums)
    inside = (row < m)[:, None] & (column < n)[None, :]
    tl.store(y + row[:, None] * n + column[None, :], sums.to(y.dtype.element_ty), inside)


_tuned = triton.autotune(CONFIGS, key=["m", "n", "k"])(triton.jit(_kernel))


def linear(x: Any, w: Any) -> Any:
    """K must be a multiple of 64."""
    (m, k), n = x.shape, w.shape[0]
    y = torch.empty((m, n), dtype=x.dtype, device=x.device)
    _tuned[lambda tile: (triton.cdiv(m, tile["rows"]) * triton.cdiv(n, tile["columns"]),)](x, w, y, m, n, k)
    return y
