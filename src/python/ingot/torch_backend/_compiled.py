"""One ATen graph, and the calls to it."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .._native import Error
from ._handover import Handover, unknown_nodes
from ._heads import fix_heads
from ._nodes import Refusal, computes_tensors, needed_nodes
from ._part import Options, Part, device_of
from ._restating import restate
from ._results import Results
from ._sizes import Sizes
from ._storage import is_tensor, traced_tensors
from ._writes import check_writes, is_update_of


class CompiledGraph:
    """What Ingot cannot compile is left to PyTorch with a warning, or with `strict` is an error."""

    _boxed_call = True

    def __init__(self, source: Any, options: Options) -> None:
        restate(source)
        fix_heads(source.graph)
        self._source = source
        placeholders = source.graph.find_nodes(op="placeholder")
        tracing = torch._guards.TracingContext.get()
        facts = tracing.fw_metadata
        self._written = facts.mutated_inp_runtime_indices
        # Tensors that the graph itself holds come first. PyTorch guards only their identity, and not their sizes.
        held = range(len(tracing.params_flat or ()))
        weights = {placeholders[i] for i in set(facts.static_input_indices) - {*self._written, *held}}
        self._activations = [i for i, node in enumerate(placeholders) if is_tensor(node) and node not in weights]
        self._results: Results | None = None
        self._tied: set[int] = set()
        sizes = Sizes([node.meta.get("val") for node in placeholders])
        try:
            _expect_dense(source.graph)
            results = Results(source.graph, facts, sizes)
            nodes = needed_nodes(source.graph, results.computed)
            device = device_of(nodes)
        except Error as reason:
            if options.strict:
                raise
            warnings.warn(f"Ingot leaves a whole graph to PyTorch: {reason}", stacklevel=1)
            return
        self._results = results
        ties = {
            f"output{results.computed.index(node)}": placeholders[i].name
            for node, i in results.new_values.items()
            if is_update_of(node, placeholders[i]) and node.meta["val"].device == device
        }
        self._tied = {i for i, node in enumerate(placeholders) if node.name in ties.values()}
        self._compute = _compile(placeholders, nodes, results.computed, weights, sizes, options, ties)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        if self._written:
            check_writes(inputs, self._written, self._activations, self._tied)
        if self._results is None:
            return list(self._source(*inputs))
        return self._results.assemble(self._compute(inputs), inputs)


def _compile(
    inputs: list[Any],
    nodes: list[Any],
    outputs: list[Any],
    weights: set[Any],
    sizes: Sizes,
    options: Options,
    ties: dict[str, str],
) -> Callable[[list[Any]], dict[Any, Any]]:
    # A graph that only views its inputs may still have to check them.
    if not outputs and not any(map(computes_tensors, nodes)):
        return lambda _: {}
    refused = unknown_nodes(nodes)
    if not refused and not any(it.dtype == torch.complex32 for node in inputs for it in traced_tensors(node)):
        try:
            tying = dataclasses.replace(options, for_compile={"tie": ties} | options.for_compile)
            whole = Part(inputs, nodes, outputs, weights, tying)
        except Refusal as refusal:
            refused = {refusal.node: refusal.reason}
        else:
            whole.compile()
            return whole.run
    return Handover(inputs, nodes, outputs, weights, sizes, options, refused).run


def _expect_dense(graph: Any) -> None:
    for node in graph.nodes:
        for example in traced_tensors(node):
            if example.layout != torch.strided or example.is_nested:
                raise Error(f"it takes only dense tensors, and {node.name} is {example.layout}")
