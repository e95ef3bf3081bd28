"""`flex_attention`, restated in ATen's ops, in which the compiler then finds attention like any other.

Its score and mask functions are traced for one score. `vmap` spreads them over the positions that they use.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

# The block size of the mask that PyTorch makes up when the user gives none.
_NO_BLOCKS = 1 << 30


def flex_attention(
    wanted: list[int],
    query: Any,
    key: Any,
    value: Any,
    score_mod: Any,
    block_mask: tuple[Any, ...],
    scale: float,
    kernel_options: object,
    score_buffers: tuple[Any, ...] = (),
    mask_buffers: tuple[Any, ...] = (),
) -> list[Any]:
    """The result, and each row's log-sum-exp and highest score, both in units of log 2."""
    batch, heads = query.shape[:2]
    key, value = (it[:, :, None].expand(batch, -1, heads // it.shape[1], -1, -1).flatten(1, 2) for it in (key, value))
    wide = torch.promote_types(query.dtype, torch.float32)
    # A fused kernel keeps its scores in float32. They reach memory only if their statistics are asked for.
    operands = query.dtype if wanted == [0] else wide
    scores = (query.to(operands) @ key.to(operands).mT).to(wide) * scale
    positions = [torch.arange(size, dtype=torch.int32, device=query.device) for size in scores.shape]
    scores = _for_all(lambda *it: score_mod(*it, *score_buffers), 1)(scores, *positions).to(wide)
    visible = _for_all(lambda *it: block_mask[-1](*it, *mask_buffers), 0)(*positions)
    rows, columns = block_mask[-3:-1]
    if (rows, columns) != (_NO_BLOCKS, _NO_BLOCKS):
        visible = _within_blocks(_unexpanded(visible), block_mask[2:6], *positions[2:], (rows, columns))
    scores = torch.where(visible, scores, -math.inf)
    result = torch.ops.aten._safe_softmax(scores, -1).to(value.dtype) @ value
    return [result, scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)]


def _for_all(function: Callable[..., Any], scores: int) -> Callable[..., Any]:
    """It takes that many tensors of scores, and then the batch, the head, the query and the key."""
    for axis in reversed(range(4)):
        function = torch.vmap(function, in_dims=(*[0] * scores, *(0 if i == axis else None for i in range(4))))
    return function


def _unexpanded(x: Any) -> Any:
    """A mask that heads share is worked out once for all of them."""
    return x[tuple(slice(0, 1) if isinstance(step, int) and step == 0 else slice(None) for step in x.stride())]


def _repeated(table: Any, axis: int, times: int, length: int) -> Any:
    """The first `length` of each element so many times. These are views, in which the compiler finds the blocks."""
    spread = table.unsqueeze(axis)
    sizes = list(spread.shape)
    sizes[axis] = times
    return spread.expand(sizes).flatten(axis - 1, axis).narrow(axis, 0, length)


def _within_blocks(shown: Any, tables: tuple[Any, ...], queries: Any, keys: Any, block: tuple[int, int]) -> Any:
    """As in PyTorch's kernels, a full block is visible, a partial one where `shown` says, and no other."""
    height, width = block
    blocks = torch.arange((keys.shape[0] + width - 1) // width, dtype=torch.int32, device=keys.device)

    def listed(counts: Any, indices: Any) -> Any:
        in_use = torch.arange(indices.shape[-1], device=keys.device) < counts[..., None]
        return (in_use[..., None] & (indices[..., None] == blocks)).any(-2)

    def for_rows(table: Any) -> Any:
        return _repeated(table, -2, height, queries.shape[0])

    def for_scores(table: Any) -> Any:
        return _repeated(for_rows(table), -1, width, keys.shape[0])

    either = listed(*tables[:2])
    if tables[2] is not None:
        full = listed(*tables[2:])
        shown, either = shown | for_scores(full), either | full
    # These follow from the rest, and become each row's range of keys.
    first = for_rows(torch.where(either, blocks, blocks.shape[0]).amin(-1, keepdim=True))
    end = for_rows(torch.where(either, blocks + 1, 0).amax(-1, keepdim=True))
    return (keys >= first * width) & (keys < end * width) & (for_scores(either) & shown)
