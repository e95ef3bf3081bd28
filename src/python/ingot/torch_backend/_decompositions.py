"""The ops that PyTorch is to state in simpler ones as it traces, so that they need no lowering."""

import functools
import math
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.nn import functional

from ._antialiasing import ANTIALIASED
from ._bicubic import resize_bicubic, resize_bicubic_by_factors
from ._lowering import lowering_for
from ._special_functions import SPECIAL_FUNCTIONS
from ._volume_sampling import sample_volume

# PyTorch can state these in other ops, though it leaves them in its core set.
_ALSO_DECOMPOSED = (
    *("_native_batch_norm_legit", "_native_batch_norm_legit_functional", "_native_batch_norm_legit_no_training"),
    *("cudnn_batch_norm", "miopen_batch_norm", "native_batch_norm", "linalg_vector_norm"),
    *("_adaptive_avg_pool2d", "elu", "grid_sampler_2d", "hardtanh", "leaky_relu", "tril", "triu"),
    *("addmv", "dist", "_euclidean_dist", "narrow_copy", "permute_copy", "unbind_copy", "as_strided_copy"),
    *(f"upsample_{kind}" for kind in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")),
    *("tril_indices", "triu_indices", "_batch_norm_with_update_functional", "_batch_norm_no_update"),
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
)


@functools.cache
def decompositions() -> dict[Any, Any]:
    known = dict(core_aten_decompositions().items())
    known |= get_decompositions([getattr(torch.ops.aten, it) for it in _ALSO_DECOMPOSED])
    known[torch.ops.aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    known[torch.ops.aten._cdist_forward.default] = _distances
    known[torch.ops.aten._pdist_forward.default] = _distances_within
    known[torch.ops.aten.grid_sampler_3d.default] = sample_volume
    known[torch.ops.aten.addbmm.default] = _summed_products
    known[torch.ops.aten.put.default] = _put
    known.setdefault(torch.ops.aten.hann_window.default, _hann_window)
    known.setdefault(torch.ops.aten.hann_window.periodic, _hann_window)
    aten = torch.ops.aten
    for norm in (aten._native_batch_norm_legit_no_training, aten._batch_norm_no_update, aten.native_batch_norm):
        known[norm.default] = functools.partial(_batch_norm, known[norm.default])
    bicubic = known[aten.upsample_bicubic2d.default]
    known[aten.upsample_bicubic2d.default] = functools.partial(resize_bicubic, bicubic)
    known[aten.upsample_bicubic2d.vec] = functools.partial(resize_bicubic_by_factors, bicubic)
    known |= ANTIALIASED | SPECIAL_FUNCTIONS | _list_ops()
    return {op: how for op, how in known.items() if lowering_for(op) is None}


def _batch_norm(general: Any, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    """In 16 bits it is one multiply-add in float32, whose cancellation lies far below the rounding of `x`."""
    results = general(x, weight, bias, mean, variance, *rest)
    is_training = rest[0] is True
    if is_training or x.dtype not in (torch.half, torch.bfloat16):
        return results
    scale = torch.rsqrt(variance.float() + rest[-1]) * (1 if weight is None else weight.float())
    shift = (0 if bias is None else bias.float()) - mean.float() * scale
    by_channel = [-1, *[1] * (x.dim() - 2)]
    return (x.float() * scale.view(by_channel) + shift.view(by_channel)).to(x.dtype), *results[1:]


def _list_ops() -> dict[Any, Any]:
    """`_foreach_NAME` is NAME for each tensor, with the same place of the other lists."""
    renamed = {"maximum": "clamp_min", "minimum": "clamp_max"}
    names = ["add", "sub", "mul", "div", "pow", "lerp", "clamp_min", "clamp_max", *renamed]
    names += ["abs", "neg", "sign", "sqrt"]
    names += ["rsqrt", "reciprocal", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf", "floor"]
    names += ["ceil", "round", "trunc", "copy"]
    functions = {name: getattr(torch.ops.aten, renamed.get(name, name)) for name in names}
    functions["addcmul"] = lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value)
    functions["addcdiv"] = lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value)
    functions["norm"] = lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype)

    def for_each(function: Any, *arguments: Any, **keywords: Any) -> list[Any]:
        count = len(next(it for it in arguments if isinstance(it, list | tuple)))
        columns = [it if isinstance(it, list | tuple) else [it] * count for it in arguments]
        return [function(*row, **keywords) for row in zip(*columns, strict=True)]

    found = {}
    for name, function in functions.items():
        packet = getattr(torch.ops.aten, f"_foreach_{name}")
        # These two take their factors from a tensor's elements.
        skipped = ("out", "Tensor") if name.startswith("addc") else ("out",)
        for overload in packet.overloads():
            if not overload.endswith(skipped):
                found[getattr(packet, overload)] = functools.partial(for_each, function)
    return found


def _summed_products(x: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Any:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _put(x: Any, places: Any, values: Any, accumulate: bool = False) -> Any:
    written = x.flatten().index_put([places.flatten()], values.flatten(), accumulate)
    return torch.ops.aten.copy(x, written.view(x.shape))


def _hann_window(length: int, periodic: bool = True, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    """PyTorch 2.11 has no decomposition of it."""
    angles = torch.arange(length, dtype=torch.float64, device=device) * (2 * math.pi / max(length - 1 + periodic, 1))
    return ((1 - angles.cos()) / 2 + (length == 1)).to(dtype or torch.get_default_dtype())


def _lengths(x: Any, order: float) -> Any:
    """Unlike a norm of the order 0, such a distance keeps a NaN on the CPU."""
    if order == 0 and x.device.type == "cpu":
        return x.abs().ceil().clamp(max=1).sum(-1)
    return torch.linalg.vector_norm(x, order, dim=-1)


def _distances(a: Any, b: Any, order: float, compute_mode: int | None) -> Any:
    return _lengths(a.unsqueeze(-2) - b.unsqueeze(-3), order)


def _distances_within(x: Any, order: float = 2) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return _lengths(x[first] - x[second], order)


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    """The one op that `nn.TransformerEncoderLayer` becomes in inference."""
    qkv, projection, (use_gelu, norm_first, epsilon) = rest[0:2], rest[2:4], rest[4:7]
    first_norm, second_norm, up, down = rest[7:9], rest[9:11], rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        query, key, value = functional.linear(x, *qkv).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        scores = query @ key.mT * (width // heads) ** -0.5
        if mask is not None:
            is_padding = mask_type == 1
            scores = scores.masked_fill((mask[:, None, None] if is_padding else mask) != 0, -math.inf)
        return functional.linear((scores.softmax(-1) @ value).transpose(1, 2).flatten(2), *projection)

    def feed_forward(x: Any) -> Any:
        return functional.linear((functional.gelu if use_gelu else functional.relu)(functional.linear(x, *up)), *down)

    for step, weights in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + step(functional.layer_norm(x, [width], *weights, epsilon))
        else:
            x = functional.layer_norm(x + step(x), [width], *weights, epsilon)
    return x
