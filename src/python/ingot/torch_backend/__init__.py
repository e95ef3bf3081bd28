"""`torch.compile(model, backend="ingot")`, for inference. Unlike the rest of the package, it needs PyTorch."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from .._native import Error
from . import _complex, _control_flow, _division, _pooling, _random, _selections  # noqa: F401 (they register)
from ._compiled import CompiledGraph
from ._decompositions import decompositions
from ._part import Options, synchronize
from ._writes import Overlap, SharedMemory, has_storage

__all__ = ["compile_graph", "synchronize"]

# Inductor's modes, as options. Libraries pass one to any back end, and PyTorch refuses a mode beside options.
_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "reduce-overhead": {},
    "max-autotune": {"exhaustive_tune": True},
    "max-autotune-no-cudagraphs": {"exhaustive_tune": True},
}


def compile_graph(
    graph: Any, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """The back end, which takes a graph from TorchDynamo. What it cannot compile, PyTorch runs, with a warning.

    `options` has `target`, `freeze`, `strict`, `fallback_random`, `on_compile`, and any argument of `Program.compile`.
    """
    if mode is not None and mode not in _MODES:
        raise Error(f"there is no mode '{mode}'; the modes are {', '.join(_MODES)}")
    settings = Options.parse(_MODES[mode] if mode else options)

    shared: SharedMemory | None = None
    has_warned = False

    def compile_aten(aten_graph: Any, aten_inputs: Sequence[Any]) -> CompiledGraph:
        nonlocal shared
        if sum(map(has_storage, aten_inputs)) < sum(map(has_storage, example_inputs)):
            shared = SharedMemory(example_inputs)
        return CompiledGraph(aten_graph, settings)

    wants_gradient = _outputs_with_gradients(graph)
    final_grad_mode = _remove_grad_modes(graph)
    with torch.no_grad():
        forward = aot_autograd(fw_compiler=compile_aten, decompositions=decompositions())(graph, example_inputs)

    def compute(inputs: Sequence[Any]) -> Any:
        nonlocal has_warned
        try:
            if shared is not None:
                shared.check(inputs)
            return forward(*inputs)
        except Overlap as overlap:
            reason = f"{overlap}; clone() it first"
        if settings.strict:
            raise Error(reason)
        if not has_warned:
            has_warned = True
            warnings.warn(f"Ingot leaves a call to PyTorch: {reason}", stacklevel=1)
        return graph(*inputs)

    def run(*inputs: Any) -> Any:
        if torch.is_grad_enabled():
            with torch.no_grad():
                results = list(compute(inputs))
        else:
            results = list(compute(inputs))
        if wants_gradient:
            with torch.enable_grad():
                anchor = torch.empty(0, requires_grad=True)
                for i in wants_gradient:
                    if not results[i].requires_grad or results[i]._is_view():
                        results[i] = _NoGradient.apply(anchor, [results[i]])
        if final_grad_mode is not None:
            torch.set_grad_enabled(final_grad_mode)
        return results

    return run


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Makes a backward pass through a result fail, which else would leave out its gradients in silence."""

    @staticmethod
    def forward(context: object, anchor: object, boxed: list[Any]) -> Any:
        return boxed[0].detach()

    @staticmethod
    def backward(context: object, *gradients: object) -> None:
        raise Error("Ingot compiles for inference only: there is no backward pass through what it computes")


def _outputs_with_gradients(graph: Any) -> list[int]:
    examples = [getattr(it, "meta", {}).get("example_value") for it in graph.graph.output_node().args[0]]
    return [i for i, example in enumerate(examples) if getattr(example, "requires_grad", False)]


def _remove_grad_modes(graph: Any) -> bool | None:
    """Keeps the graph from turning gradients on again. Gives the mode in which it would end, if it sets one."""
    last = None
    for node in graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
        last = node.args[0]
        graph.graph.erase_node(node)
    graph.recompile()
    return last


# An installed package has an entry point of this name. One that is used from a checkout has none.
if "ingot" not in torch._dynamo.list_backends():
    torch._dynamo.register_backend(compile_graph, name="ingot")
