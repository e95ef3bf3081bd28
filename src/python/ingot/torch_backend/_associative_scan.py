"""`associative_scan` along axis 0, as state-space layers such as Mamba use it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

_CHUNK = 64

Tensors = Sequence[Any]


def associative_scan(_: object, combine: Callable[..., Tensors], xs: Tensors, others: Tensors) -> Tensors:
    """A fixed length is a tree of elementwise steps. Any other is such a tree in each chunk, and a loop over those."""
    length = xs[0].shape[0]
    if isinstance(length, int):
        return _tree(combine, xs, others)
    device = xs[0].device
    # PyTorch would trace for one chunk as a special case.
    starts = torch.arange(torch.sym_max(2, (length + _CHUNK - 1) // _CHUNK), device=device) * _CHUNK
    places = (starts + torch.arange(_CHUNK, device=device)[:, None]).clamp(max=length - 1)
    within = _tree(combine, [x[places] for x in xs], others)

    def continued(is_first: Any, before: Tensors, own: Tensors, extra: Tensors) -> list[Any]:
        """The function has no known identity, so the first chunk does without it."""
        joined = combine(*before, *own, *extra)
        return [torch.where(is_first, a, b) for a, b in zip(own, joined, strict=True)]

    def step(*arguments: Any) -> list[Any]:
        count = len(xs)
        carried, totals, (is_first, *extra) = arguments[:count], arguments[count : 2 * count], arguments[2 * count :]
        return [*continued(is_first, carried, totals, extra), *(it.clone() for it in carried)]

    totals = [it[-1].contiguous() for it in within]
    initial = [it[0].clone() for it in totals]
    befores = torch.ops.higher_order.scan(step, initial, [*totals, starts == 0], tuple(others))[len(xs) :]
    each = torch.arange(length, device=device)
    chunks = each // _CHUNK
    is_first = (chunks == 0).reshape(-1, *[1] * (xs[0].dim() - 1))
    return continued(is_first, [it[chunks] for it in befores], [it[each % _CHUNK, chunks] for it in within], others)


def _tree(combine: Callable[..., Tensors], xs: Tensors, others: Tensors) -> Tensors:
    """Brent and Kung's scan: that of the pairs gives the odd places, and one more step the even ones."""
    length = xs[0].shape[0]
    if length < 2:
        return xs
    odds = _tree(combine, combine(*(x[:-1:2] for x in xs), *(x[1::2] for x in xs), *others), others)
    later = combine(*(it[: (length - 1) // 2] for it in odds), *(x[2::2] for x in xs), *others)
    evens = [torch.cat([x[:1], it]) for x, it in zip(xs, later, strict=True)]
    return [
        torch.cat([torch.stack([even[: length // 2], odd], 1).flatten(0, 1), even[length // 2 :]])
        for even, odd in zip(evens, odds, strict=True)
    ]
