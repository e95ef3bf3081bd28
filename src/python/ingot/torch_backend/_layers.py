"""ATen's reductions, products, norms, convolutions and attention."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._builder import Dim, Instruction
from .._native import Error
from ._lowering import BOOL, FLOAT, INT64, LOWERINGS, Graph, Operand, lowers, widened
from ._ordering import count_up_to
from ._pooling import for_each_axis

Axes = Sequence[int] | int | None


def _reduced(g: Graph, name: str, x: Instruction, dim: Axes) -> Instruction:
    x = g.as_numbers(x)
    return g.add(name, x, axes=[dim] if isinstance(dim, int) else list(dim or [])) if x.dims else x


def _reduce(name: str, g: Graph, x: Instruction, dim: Axes = None, *_: object, **__: object) -> Instruction:
    return _reduced(g, name, g.convert(x, g.dtype), dim)


LOWERINGS |= {f"prims.{name}": functools.partial(_reduce, f"reduce_{name}") for name in ("sum", "prod")}
LOWERINGS |= {name: functools.partial(_reduce, f"reduce_{name}") for name in ("sum", "mean", "prod")}
LOWERINGS |= {name: functools.partial(_reduce, "reduce_max") for name in ("amax", "max.default")}
LOWERINGS |= {name: functools.partial(_reduce, "reduce_min") for name in ("amin", "min.default")}


@lowers("any")
def _any(g: Graph, x: Instruction, dim: Axes = None, keepdim: bool = False) -> Instruction:
    x = g.convert(x, BOOL)
    return x if dim is not None and not isinstance(dim, int) and not dim else _reduced(g, "reduce_max", x, dim)


def _position(name: str, g: Graph, x: Instruction, dim: int | None = None, keepdim: bool = False) -> Instruction:
    flat = dim is None or not x.dims
    x = g.as_numbers(x)
    return g.add(name, g.add("reshape", x, dims=[-1]) if flat else x, axis=0 if flat else dim)


def _extreme(name: str, g: Graph, x: Instruction, dim: int, keepdim: bool = False) -> list[Instruction]:
    return [_reduced(g, f"reduce_{name}", x, dim), _position(f"arg{name}", g, x, dim)]


LOWERINGS |= {name: functools.partial(_position, name) for name in ("argmax", "argmin")}
LOWERINGS |= {f"{name}.dim": functools.partial(_extreme, name) for name in ("max", "min")}


@lowers("var_mean.correction")
def _var_mean(
    g: Graph, x: Instruction, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> list[Instruction]:
    x = g.convert(x, widened(x.dtype))
    mean = _reduced(g, "reduce_mean", x, dim)
    centred = g.apply("sub", x, mean)
    variance = _reduced(g, "reduce_mean", g.add("mul", centred, centred), dim)
    if correction != 0:
        kept = zip(x.dims, mean.dims, strict=True)
        count = g.tensor(math.prod(size for size, left in kept if left == 1), x.dtype)
        freedom = g.apply("max", g.apply("sub", count, 1 if correction is None else correction), 0)
        variance = g.apply("mul", variance, g.add("div", count, freedom))
    return [variance, mean]


@lowers("var.correction", "prims.var")
def _var(g: Graph, *arguments: Any, **keywords: Any) -> Instruction:
    return _var_mean(g, *arguments, **keywords)[0]


def _softmax(name: str, g: Graph, x: Instruction, dim: int, half_to_float: bool) -> Instruction:
    return g.add(name, g.ranked(g.convert(x, g.dtype)), axis=dim)


LOWERINGS["_softmax"] = functools.partial(_softmax, "softmax")
LOWERINGS["_log_softmax"] = functools.partial(_softmax, "logsoftmax")


@lowers("native_layer_norm")
def _layer_norm(
    g: Graph, x: Instruction, dims: Sequence[Dim], scale: Instruction | None, bias: Instruction | None, epsilon: float
) -> list[Any]:
    given = [it for it in (scale, bias) if it is not None]
    dtype = x.dtype if all(it.dtype == x.dtype for it in given) else widened(x.dtype)
    ones = [g.tensor(1, dtype)] if scale is None and given else []
    operands = [g.convert(it, dtype) for it in (x, *ones, *given)]
    normed = g.add("layer_norm", *operands, axis=-len(dims), epsilon=epsilon)
    return [normed, *_statistics(g, lambda: x, list(range(-len(dims), 0)), epsilon)]


def _statistics(g: Graph, rows: Callable[[], Instruction], axes: list[int], epsilon: float) -> list[Callable[[], Any]]:
    """A norm's mean and its inverse deviation, which are made only if they are read."""
    moments = functools.cache(lambda: _var_mean(g, rows(), axes, correction=0))
    return [lambda: moments()[1], lambda: g.add("rsqrt", g.apply("add", moments()[0], epsilon))]


@lowers("native_group_norm")
def _group_norm(g: Graph, x: Instruction, scale: Instruction | None, bias: Instruction | None, *rest: Any) -> list[Any]:
    *_, groups, epsilon = rest
    dtype = x.dtype if all(it is None or it.dtype == x.dtype for it in (scale, bias)) else widened(x.dtype)
    weights = [
        g.broadcast(g.tensor(it, dtype), x.dims[1:2])
        for it in (1 if scale is None else scale, 0 if bias is None else bias)
    ]
    normed = g.add("group_norm", g.convert(x, dtype), *weights, num_groups=groups, epsilon=epsilon)
    rows = functools.partial(g.reshape, x, [x.dims[0], groups, math.prod(x.dims[1:]) // groups])
    return [normed, *_statistics(g, rows, [2], epsilon)]


@lowers("mm.default", "bmm.default")
def _dot(g: Graph, a: Instruction, b: Instruction) -> Instruction:
    return g.add("dot", a, b)


@lowers("addmm.default", "baddbmm.default")
def _addmm(
    g: Graph, bias: Instruction, a: Instruction, b: Instruction, beta: Operand = 1, alpha: Operand = 1
) -> Instruction:
    def scaled(x: Instruction, factor: Operand) -> Instruction:
        return x if factor == 1 else g.convert(g.apply("mul", x, factor, dtype=widened(x.dtype)), x.dtype)

    product = scaled(g.add("dot", a, b), alpha)
    return product if beta == 0 else g.apply("add", product, scaled(bias, beta))


@lowers("_int_mm.default")
def _integer_dot(g: Graph, a: Instruction, b: Instruction) -> Instruction:
    return g.add("quant_dot", a, b)


@lowers("_scaled_mm.default")
def _scaled_product(
    g: Graph,
    a: Instruction,
    b: Instruction,
    a_scale: Instruction,
    b_scale: Instruction,
    bias: Instruction | None = None,
    *_: object,
    **__: object,
) -> Instruction:
    rows, columns = g.dims
    if g.dtype.itemsize == 1 or not (_scales(a_scale, [rows, 1]) and _scales(b_scale, [1, columns])):
        raise Error("only scales for a tensor or for each row, and a result of 16 bits or more, are supported")
    product = g.apply("mul", g.apply("mul", g.add("quant_dot", a, b), a_scale), b_scale)
    return product if bias is None else g.apply("add", product, bias)


def _scales(scale: Instruction, dims: list[Dim]) -> bool:
    return scale.dtype == FLOAT and (scale.dims == dims or set(scale.dims) <= {1})


@lowers("_grouped_mm")
def _grouped_product(
    g: Graph,
    rows: Instruction,
    weights: Instruction,
    ends: Instruction | None = None,
    bias: Instruction | None = None,
    out_dtype: object = None,
) -> Instruction:
    """Runs of rows, each with its own matrix, as in a mixture of experts. Rows past the last run are unspecified."""
    if ends is None or bias is not None or (len(rows.dims), len(weights.dims)) != (2, 3):
        raise Error("only rows with a stack of matrices, with offsets and no bias, are supported")
    if g.dtype == rows.dtype:
        return g.add("ragged_dot", rows, weights, ends)
    groups = count_up_to(g, g.convert(ends, INT64), g.add("iota", length=rows.dims[0]))
    chosen = g.reshape(g.apply("min", groups, weights.dims[0] - 1), [rows.dims[0], 1])
    return g.add("grouped_dot", rows, weights, chosen)


@lowers("transformers.grouped_mm_fallback")
def _grouped_product_with_zeros(g: Graph, rows: Instruction, weights: Instruction, ends: Instruction) -> Instruction:
    """What `transformers` calls in all types but bf16. Rows past the last run are zeros."""
    end = g.convert(g.add("reduce_max", ends, axes=[0]), INT64)
    is_taken = g.reshape(g.apply("less", g.add("iota", length=rows.dims[0]), end), [rows.dims[0], 1])
    return g.where(is_taken, _grouped_product(g, rows, weights, ends), 0, g.dtype)


@lowers("convolution")
def _convolution(
    g: Graph,
    x: Instruction,
    weights: Instruction,
    bias: Instruction | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Instruction:
    rank = len(x.dims) - 2
    window = {
        "stride": for_each_axis(stride, rank),
        "padding": for_each_axis(padding, rank),
        "dilation": for_each_axis(dilation, rank),
    }
    if transposed:
        extra = for_each_axis(output_padding, rank)
        window["padding"] += [amount - more for amount, more in zip(window["padding"], extra, strict=True)]
    result = g.add("transposed_convolution" if transposed else "convolution", x, weights, group=groups, **window)
    return result if bias is None else g.apply("add", result, g.reshape(bias, [*bias.dims, *[1] * rank]))


@lowers(
    *(f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")),
    "_scaled_dot_product_flash_attention_for_cpu",
)
def _attention(g: Graph, query: Instruction, key: Instruction, value: Instruction, *rest: Any, **keywords: Any) -> Any:
    """All of PyTorch's fused kernels."""
    named = dict(zip([it.name for it in g.node.target._schema.arguments[3:]], rest, strict=False)) | keywords
    if named.get("dropout_p"):
        raise Error("attention with dropout is for training; call eval() on the model")
    mask, scale = named.get("attn_mask") or named.get("attn_bias"), named.get("scale")
    extras = {}
    if named.get("is_causal"):
        scores = [query.dims[2], key.dims[2]]
        extras["hidden"] = g.apply("greater", g.positions(scores, -1), g.positions(scores, -2))
    if mask is not None:
        extras["visible" if mask.dtype == BOOL else "bias"] = mask
    fixed_scale = [scale] if isinstance(scale, int | float) else []
    if scale is not None and not fixed_scale:
        extras["scale"] = g.tensor(scale, widened(query.dtype))
    key, value = (g.broadcast(it, [query.dims[0], *it.dims[1:]]) for it in (key, value))
    return [g.add("dot_product_attention", query, key, value, *extras.values(), extras=list(extras), scale=fixed_scale)]
