"""A graph of which PyTorch runs some nodes, between the parts that Ingot compiles.

A view belongs to neither side: whoever reads it makes it from its base. So only bases pass between the two.
"""

import operator
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._native import Error
from ._lowering import inverse, lowering_of, refusing
from ._nodes import Refusal, attribute_of, computes_tensors, describe
from ._part import Options, Part
from ._results import has_plain_strides, with_traced_strides
from ._sizes import SYMBOLIC, Sizes, is_size
from ._storage import base_of, is_tensor, layout, traced_tensors


def unknown_nodes(nodes: Iterable[Any]) -> dict[Any, str]:
    """Those that are known to be refused without lowering them, and why."""
    found = {}
    for node in nodes:
        reads_value = node.target is torch.ops.aten._local_scalar_dense.default
        if not reads_value and (not computes_tensors(node) or node.target is operator.getitem):
            continue
        try:
            with refusing(node):
                lowering_of(node)
        except Refusal as refusal:
            found[node] = refusal.reason
    return found


def is_collective(node: Any) -> bool:
    """Those are meant to be PyTorch's, so they need no warning."""
    return getattr(node.target, "namespace", "") in ("_c10d_functional", "c10d_functional", "_dtensor")


def explain(refused: Mapping[Any, str]) -> str:
    """Names each op once, with its first line."""
    first: dict[str, Any] = {}
    for node in refused:
        first.setdefault(str(node.target), node)
    return "; ".join(f"{describe(node)}: {refused[node]}" for node in first.values())


@dataclass
class _Step:
    """PyTorch's nodes, and then Ingot's."""

    handed: list[Any] = field(default_factory=list)
    compiled: list[Any] = field(default_factory=list)
    part: Part | None = None
    # The part's results whose traced strides are not those that it gives them.
    restrided: list[Any] = field(default_factory=list)
    # The values that no later step reads.
    ended: list[Any] = field(default_factory=list)


class Handover:
    def __init__(
        self,
        inputs: list[Any],
        nodes: list[Any],
        outputs: list[Any],
        weights: set[Any],
        sizes: Sizes,
        options: Options,
        refused: dict[Any, str],
    ) -> None:
        self._inputs = inputs
        self._nodes = nodes
        self._sizes = sizes
        self._outputs = [(node, layout(node)) for node in outputs]
        while True:
            try:
                self._plan(refused, weights, options)
                break
            except Refusal as refusal:
                if refusal.node in refused:
                    raise
                # The layers of a model would each be refused in their turn.
                signature = _signature(refusal.node)
                refused |= {node: refusal.reason for node in nodes if _signature(node) == signature}
        if missed := {node: reason for node, reason in refused.items() if not is_collective(node)}:
            if options.strict:
                raise Error(
                    f"Ingot cannot compile {explain(missed)}. Without the option strict, PyTorch would run that"
                )
            warnings.warn(f"Ingot leaves to PyTorch {explain(missed)}", stacklevel=1)
        for step in self._steps:
            if step.part is not None:
                step.part.compile()

    def run(self, inputs: list[Any]) -> dict[Any, Any]:
        """Gives each output's tensor, dense in the order of its `layout`."""
        known = dict(zip(self._inputs, inputs, strict=True))
        for step in self._steps:
            for node in step.handed:
                known[node] = self._value(node, known, inputs)
            if step.part is not None:
                known |= step.part.run([_resolved(known[node]) for node in step.part.inputs])
                for node in step.restrided:
                    known[node] = with_traced_strides(node, known[node], self._sizes, inputs)
            for node in step.ended:
                del known[node]
        return {node: _dense(self._value(node, known, inputs), order) for node, order in self._outputs}

    def _value(self, node: Any, known: dict[Any, Any], inputs: list[Any]) -> Any:
        if node in known:
            return known[node]
        if node.op == "get_attr":
            return attribute_of(node)
        if self._is_size(node):
            return self._sizes.number(node.meta["val"], inputs)
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda it: self._value(it, known, inputs))
        return node.target(*args, **kwargs)

    def _is_size(self, node: Any) -> bool:
        """True for a number that follows from the sizes of the graph's inputs."""
        traced = node.meta.get("val")
        return type(traced) in SYMBOLIC and self._sizes.knows(traced)

    def _plan(self, refused: Mapping[Any, str], weights: set[Any], options: Options) -> None:
        handed = set(refused)
        for node in self._nodes:
            # PyTorch also takes the results and the views of what it makes, where Ingot could not follow them.
            source = node.args[0] if node.args and isinstance(node.args[0], torch.fx.Node) else None
            is_view = base_of(node) is not node and source in handed and base_of(source) is not source
            if is_view or (node.target is operator.getitem and source in handed):
                handed.add(node)
        self._held = handed | set(self._inputs)
        self._held |= {node for node in self._nodes if computes_tensors(node) and base_of(node) is node}
        reads = {node: self._behind(node.all_input_nodes) for node in self._nodes if node in self._held}
        self._steps = _schedule({node: read for node, read in reads.items() if node.op != "placeholder"}, handed)

        last_reads = dict.fromkeys([*self._inputs, *self._behind(node for node, _ in self._outputs)], len(self._steps))
        for number, step in reversed(list(enumerate(self._steps))):
            inside = set(step.compiled)
            outputs = [node for node in step.compiled if node in last_reads]
            read = dict.fromkeys(it for node in step.compiled for it in reads[node] if it not in inside)
            if step.compiled:
                step.part = self._part(step.compiled, list(read), outputs, weights, options)
            step.restrided = [node for node in outputs if not has_plain_strides(node)]
            for node in [*read, *step.handed, *(it for each in step.handed for it in reads[each])]:
                if last_reads.setdefault(node, number) == number and node not in step.ended:
                    step.ended.append(node)

    def _behind(self, nodes: Iterable[Any]) -> list[Any]:
        """The values that a call holds, from which those nodes are made."""
        found: dict[Any, None] = {}
        for node in nodes:
            if node in self._held:
                found[node] = None
            elif not self._is_size(node):
                found |= dict.fromkeys(self._behind(node.all_input_nodes))
        return list(found)

    def _part(self, own: list[Any], read: list[Any], outputs: list[Any], weights: set[Any], options: Options) -> Part:
        members = set(own)
        for node in reversed(self._nodes):
            is_made_here = node not in self._held and (computes_tensors(node) or node.op == "get_attr")
            if is_made_here and members.intersection(node.users):
                members.add(node)
        inputs = [node for node in self._inputs if is_size(node.meta.get("val"))]
        inputs += [node for node in read if is_tensor(node)]
        return Part(inputs, [node for node in self._nodes if node in members], outputs, weights, options)


def _schedule(reads: Mapping[Any, list[Any]], handed: set[Any]) -> list[_Step]:
    """The fewest steps in which PyTorch's nodes keep their order, on which its random numbers depend."""
    numbers: dict[Any, int] = {}
    last_handed = 0
    for node, read in reads.items():
        waits = node in handed
        number = max((numbers[it] + (waits and it not in handed) for it in read if it in numbers), default=0)
        numbers[node] = max(number, last_handed) if waits else number
        last_handed = numbers[node] if waits else last_handed

    # Each of Ingot's nodes moves down to its first reader, with which it can then fuse.
    latest: dict[Any, int] = {}
    for node in reversed(list(reads)):
        if node not in handed:
            numbers[node] = latest.get(node, numbers[node])
        for it in reads[node]:
            latest[it] = min(latest.get(it, len(reads)), numbers[node] - (node in handed))
    steps = [_Step() for _ in range(max(numbers.values(), default=0) + 1)]
    for node in reads:
        # A tuple cannot pass from one part to the next.
        if node.target is operator.getitem and node.args[0] in numbers:
            numbers[node] = numbers[node.args[0]]
        (steps[numbers[node]].handed if node in handed else steps[numbers[node]].compiled).append(node)
    return steps


def _signature(node: Any) -> str:
    """Equal for nodes that lower alike."""

    def of(argument: Any) -> Any:
        if not isinstance(argument, torch.fx.Node):
            return argument
        return [(it.dtype, it.shape, it.stride()) for it in traced_tensors(argument)] or argument.meta.get("val")

    return str((node.op, node.target, of(node), [of(it) for it in tree_leaves((node.args, node.kwargs))]))


def _resolved(value: Any) -> Any:
    """The imaginary part of a conjugate is a view that only a flag negates."""
    return value.resolve_neg() if isinstance(value, torch.Tensor) else value


def _dense(tensor: Any, order: list[int]) -> Any:
    return tensor.permute(order).contiguous().permute(inverse(order)) if order else tensor.contiguous()
