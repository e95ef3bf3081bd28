"""The ONNX ops of the sweep, as a user of PyTorch writes them. Each takes only the attributes that the sweep draws."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from onnx import TensorProto


def _for_rank(name: str, x: Any) -> Any:
    return getattr(F, f"{name}{x.dim() - 2}d")


def _reduce(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None: function(x, axes or list(range(x.dim())), keepdim=True)


def _convolution(x: Any, weights: Any, bias: Any = None, strides: Any = 1, pads: Any = (0,), **more: Any) -> Any:
    return _for_rank("conv", x)(x, weights, bias, strides, pads[0], groups=more.get("group", 1))


def _average_pool(x: Any, kernel_shape: Any, strides: Any, pads: Any, count_include_pad: int) -> Any:
    return _for_rank("avg_pool", x)(x, kernel_shape, strides, pads[0], count_include_pad=bool(count_include_pad))


def _slice(x: Any, starts: Any, ends: Any, axes: Any, steps: Any) -> Any:
    """A result has memory of its own, as Ingot's has."""
    part = x[(*[slice(None)] * axes[0], slice(starts[0], ends[0], steps[0]))]
    return part.clone(memory_format=torch.contiguous_format)


def _scatter(x: Any, where: Any, updates: Any, axis: int = 0, reduction: str = "none") -> Any:
    if reduction == "max":
        return x.scatter_reduce(axis, where, updates, "amax")
    return (x.scatter if reduction == "none" else x.scatter_add)(axis, where, updates)


def _suppress(boxes: Any, scores: Any, most: Any, overlap: Any, least: Any) -> Any:
    classes, places = (scores[0] > least).nonzero().unbind(1)
    kept = torchvision.ops.batched_nms(boxes[0, places].double(), scores[0, classes, places].double(), classes, 0.5)
    kept = kept[classes[kept].argsort(stable=True)]
    rank = torch.arange(len(kept), device=kept.device) - torch.searchsorted(classes[kept], classes[kept])
    kept = kept[rank < most[0]]
    return torch.stack([torch.zeros_like(kept), classes[kept], places[kept]], 1)


def _resize(x: Any, _: None, scales: Any, mode: str, coordinate_transformation_mode: str, **__: Any) -> Any:
    if mode == "nearest":
        return F.interpolate(x, scale_factor=scales[2:])
    corners = coordinate_transformation_mode == "align_corners"
    return F.interpolate(x, scale_factor=scales[2:], mode=("bi", "tri")[x.dim() - 4] + mode, align_corners=corners)


def _roi_align(x: Any, boxes: Any, _: Any, output_height: int, output_width: int, sampling_ratio: int) -> Any:
    return torchvision.ops.roi_align(x, [boxes], (output_height, output_width), 1, sampling_ratio, aligned=True)


def _dft(x: Any, onesided: int = 0, inverse: int = 0) -> Any:
    transform = torch.fft.rfft if onesided else torch.fft.ifft if inverse else torch.fft.fft
    return torch.view_as_real(transform(torch.view_as_complex(x) if x.shape[-1] == 2 else x[..., 0]))


def _stft(x: Any, step: int, window: Any) -> Any:
    return torch.view_as_real(torch.stft(x[..., 0], len(window), step, None, window, False, return_complex=True).mT)


def _recurrent(layer: Any, gates: list[int], x: Any, *weights: Any, hidden_size: int, **_: Any) -> Any:
    """`gates` has ONNX's number for each of PyTorch's."""
    ordered = [torch.cat([it[0].chunk(len(gates))[gate] for gate in gates]) for it in weights]
    state = x.new_zeros(1, x.shape[1], hidden_size)
    first = (state, state) if layer is torch.lstm else state
    return layer(x, first, ordered, False, 1, 0.0, False, False, False)[0][:, None]


OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name.lower()) for name in ("Abs", "Add", "Erf", "Exp", "Less", "MatMul", "Mul", "Pow")},
    **{name: getattr(torch, name.lower()) for name in ("Relu", "Sigmoid", "Sin", "Sub", "Tanh", "Tile", "Where")},
    **{name: getattr(F, name.lower()) for name in ("Elu", "Gelu", "Softplus")},
    "ArgMax": lambda x, axis: x.argmax(axis, keepdim=True),
    "ArgMin": lambda x, axis: x.argmin(axis, keepdim=True),
    "AveragePool": _average_pool,
    "BatchNormalization": lambda x, scale, bias, mean, variance: F.batch_norm(x, mean, variance, scale, bias),
    "Cast": lambda x, to: x.to(torch.float32 if to == TensorProto.FLOAT else torch.int32),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _convolution,
    "ConvTranspose": lambda x, w, strides, pads: _for_rank("conv_transpose", x)(x, w, None, strides, pads[0]),
    "CumSum": torch.cumsum,
    "DepthToSpace": lambda x, blocksize, mode: F.pixel_shuffle(x, blocksize),
    "DFT": _dft,
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "Expand": lambda x, dims: x.expand(-1, dims[1]),
    "Gather": lambda x, where, axis: x.index_select(axis, where),
    "GatherElements": lambda x, where, axis: x.gather(axis, where),
    "GatherND": lambda x, where: x[where.unbind(1)],
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.dim())), keepdim=True),
    "GridSample": lambda x, grid, mode, padding_mode, align_corners: F.grid_sample(
        x, grid, "bi" + mode, padding_mode, bool(align_corners)
    ),
    "GroupNormalization": lambda x, scale, bias, num_groups: F.group_norm(x, num_groups, scale, bias),
    "GRU": partial(_recurrent, torch.gru, [1, 0, 2]),
    "InstanceNormalization": lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias),
    "LayerNormalization": lambda x, scale, bias: F.layer_norm(x, scale.shape, scale, bias),
    "LogSoftmax": lambda x, axis: x.log_softmax(axis),
    "LSTM": partial(_recurrent, torch.lstm, [0, 2, 3, 1]),
    "Max": torch.maximum,
    "MaxPool": lambda x, kernel_shape, strides, pads: _for_rank("max_pool", x)(x, kernel_shape, strides, pads[0]),
    "NonMaxSuppression": _suppress,
    "NonZero": lambda x: x.nonzero().T,
    "Pad": lambda x, pads, mode: F.pad(x, pads[2:3] * 2 * (x.dim() - 2), mode.replace("edge", "replicate")),
    "ReduceLogSumExp": _reduce(torch.logsumexp),
    "ReduceMax": _reduce(torch.amax),
    "ReduceMean": _reduce(torch.mean),
    "ReduceMin": _reduce(torch.amin),
    "ReduceSum": _reduce(torch.sum),
    "Resize": _resize,
    "RoiAlign": _roi_align,
    "ScatterElements": _scatter,
    "ScatterND": lambda x, where, updates: x.index_copy(0, where[:, 0], updates),
    "Slice": _slice,
    "Softmax": lambda x, axis: x.softmax(axis),
    "STFT": _stft,
    "TopK": lambda x, k, largest, axis=-1: tuple(x.topk(k[0], axis, bool(largest))),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unique": torch.unique,
}
