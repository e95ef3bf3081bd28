"""Single kernels: matrix products, and chains of elementwise ops."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from onnx import NodeProto, TensorProto, helper

from .case import Settings
from .race import DTYPES, Workload

ONNX_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
}
node = helper.make_node


def _workload(
    nodes: list[NodeProto], inputs: dict[str, Any], function: Callable[..., Any], peer_name: str, **scalars: float
) -> Workload:
    """The nodes compute "y", as `function` does from the inputs in their order. `scalars` are their constants."""
    element = ONNX_TYPES[next(iter(inputs.values())).dtype]
    reference = function(*(tensor.float() for tensor in inputs.values()))
    graph = helper.make_graph(
        nodes,
        "benchmark",
        [helper.make_tensor_value_info(name, element, list(tensor.shape)) for name, tensor in inputs.items()],
        [helper.make_tensor_value_info("y", element, list(reference.shape))],
        [helper.make_tensor(name, element, [], [value]) for name, value in scalars.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9).SerializeToString()
    element_bytes = next(iter(inputs.values())).element_size()
    moved = element_bytes * sum(tensor.numel() for tensor in (*inputs.values(), reference))
    peer = partial(function, *inputs.values())
    return Workload(model, inputs, reference, peer, peer_name, calls_per_graph=5, bytes_moved=moved)


def _random(settings: Settings, dtype: str, *sizes: int) -> Any:
    lens = [min(size, 48) if settings.tiny else size for size in sizes]
    return torch.randn(lens, device=settings.device, dtype=DTYPES[dtype])


def matmul(m: int, n: int, k: int, dtype: str, settings: Settings) -> Workload:
    inputs = {"a": _random(settings, dtype, m, k), "b": _random(settings, dtype, k, n)}
    work = _workload([node("MatMul", ["a", "b"], ["y"])], inputs, torch.matmul, "torch.matmul")
    # One row is bound by memory, so its rate is in bytes.
    work.flops = 2 * inputs["a"].numel() * inputs["b"].shape[1] if m > 1 else 0
    return work


def _streaming(nodes: list[NodeProto], function: Callable[[Any], Any], dtype: str, settings: Settings) -> Workload:
    """512 MB in float32 and 256 MB in 16 bits, against a kernel that only reads and writes as much."""
    x = _random(settings, dtype, 16384, 8192)
    work = _workload(nodes, {"x": x}, function, "torch.neg", scale=1.5, shift=0.25)
    work.rival = partial(torch.neg, x, out=torch.empty_like(x))
    return work


def chain(dtype: str, settings: Settings) -> Workload:
    nodes = [
        node("Mul", ["x", "scale"], ["scaled"]),
        node("Add", ["scaled", "shift"], ["shifted"]),
        node("Relu", ["shifted"], ["gate"]),
        node("Mul", ["gate", "x"], ["gated"]),
        node("Sub", ["gated", "x"], ["y"]),
    ]
    return _streaming(nodes, lambda x: torch.relu(x * 1.5 + 0.25) * x - x, dtype, settings)


def sigmoid_chain(dtype: str, settings: Settings) -> Workload:
    nodes = [
        node("Mul", ["x", "scale"], ["scaled"]),
        node("Sigmoid", ["scaled"], ["gate"]),
        node("Mul", ["gate", "x"], ["gated"]),
        node("Add", ["gated", "shift"], ["y"]),
    ]
    return _streaming(nodes, lambda x: torch.sigmoid(x * 1.5) * x + 0.25, dtype, settings)
