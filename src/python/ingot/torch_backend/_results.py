"""A graph's results, with the strides, types and shared memory that they have in eager PyTorch.

The executable computes dense tensors. A result that is a view is made by running its view ops in PyTorch, on the input
or the computed tensor behind it.
"""

import dataclasses
from collections import Counter
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._native import Error
from ._sizes import Sizes
from ._storage import base_of, is_tensor, layout, order_in_memory, strided_base, views_behind


class Results:
    def __init__(self, graph: Any, facts: Any, sizes: Sizes) -> None:
        """`facts` is AOTAutograd's record of the graph, whose first results are the new values of written inputs."""
        self._sizes = sizes
        self._nodes = list(graph.output_node().args[0])
        self._positions = {node: i for i, node in enumerate(graph.find_nodes(op="placeholder"))}
        written = facts.mutated_inp_runtime_indices
        updates = dict(zip(self._nodes, written, strict=False))
        is_of_input = [False] * len(written)
        is_of_input += [it.output_type.name in ("alias_of_input", "is_input") for it in facts.output_info]
        is_of_input += [False] * (len(self._nodes) - len(is_of_input))

        # By a result's place, the node on which its views are run, and the input that this stands for, if any.
        self._roots: dict[int, tuple[Any, int | None]] = {}
        for place, node in enumerate(self._nodes):
            if is_tensor(node):
                chain = [*views_behind(node), base_of(node)]
                # The trace takes views of a written input from its new value, which has neither its gaps nor offset.
                root = next((it for it in chain if is_of_input[place] and it in updates), chain[-1])
                position = updates.get(root) if is_of_input[place] else None
                self._roots[place] = (root, self._positions.get(root, position))

        behind = [it for node in self._nodes if is_tensor(node) for it in views_behind(node)]
        numbers = [*self._nodes, *(it for view in behind for it in view.all_input_nodes)]
        if not all(sizes.knows(it.meta.get("val")) for it in numbers if isinstance(it, torch.fx.Node)):
            raise Error("a result is a number, or a view at a place, that depends on a tensor's values")

        sharing = Counter(root for root, position in self._roots.values() if position is None)
        for place, (root, position) in self._roots.items():
            node = self._nodes[place]
            if position is None and sharing[root] == 1 and (place < len(written) or _is_whole(node, root)):
                self._roots[place] = (node, None)
            elif position is None:
                _check_strided(views_behind(node))
            elif is_of_input[place] and node.meta["val"].element_size() != root.meta["val"].element_size():
                _keep_as_made(facts, place - len(written))

        roots = {place: root for place, (root, position) in self._roots.items() if position is None}
        self.computed = list(dict.fromkeys(roots.values()))
        # An input's new value is only copied from, so its strides do not matter.
        seen = {root for place, root in roots.items() if root is not self._nodes[place] or place >= len(written)}
        self._restrided = [node for node in seen if not has_plain_strides(node)]
        read_later = {position for place, (_, position) in self._roots.items() if not is_of_input[place]}
        #: The input's position for each such value, unless it is another result too or `assemble` needs the old one.
        self.new_values = {
            node: i for node, i in updates.items() if node in self.computed and node not in seen and i not in read_later
        }

    def assemble(self, computed: dict[Any, Any], inputs: list[Any]) -> list[Any]:
        """`computed` has a tensor for each of `self.computed`, dense in the order of its `layout`."""
        for node in self._restrided:
            computed[node] = with_traced_strides(node, computed[node], self._sizes, inputs)

        results = []
        of_inputs: dict[Any, Any] = {}
        for place, node in enumerate(self._nodes):
            root, position = self._roots.get(place, (None, None))
            if position is not None:
                of_inputs[root] = inputs[position]
            results.append(self._value(node, computed if position is None else of_inputs, inputs))
        return results

    def _value(self, node: Any, known: dict[Any, Any], inputs: list[Any]) -> Any:
        if not isinstance(node, torch.fx.Node):
            return node
        if node not in known:
            if not isinstance(node.meta["val"], torch.Tensor | list | tuple):
                return self._sizes.number(node.meta["val"], inputs)
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda it: self._value(it, known, inputs))
            known[node] = node.target(*args, **kwargs)
        return known[node]


def with_traced_strides(node: Any, dense: Any, sizes: Sizes, inputs: list[Any]) -> Any:
    """`dense` has the node's values, in the order of its `layout`."""
    traced = node.meta["val"].stride()
    if not all(map(sizes.knows, traced)):
        return dense
    strides = [sizes.number(it, inputs) for it in traced]
    if all(size <= 1 or own == wanted for size, own, wanted in zip(dense.shape, dense.stride(), strides, strict=True)):
        return dense.as_strided(dense.shape, strides)
    return dense.new_empty_strided(dense.shape, strides).copy_(dense)


def _check_strided(views: list[Any]) -> None:
    for view in views:
        if view.target is torch.ops.aten.as_strided.default:
            strided_base(view)


def _keep_as_made(facts: Any, number: int) -> None:
    """AOTAutograd would make a view of an input again from its strides, counting those in the input's elements."""
    info = facts.output_info[number]
    facts.output_info[number] = dataclasses.replace(info, output_type=type(info.output_type).non_alias, base_idx=None)


def _is_whole(view: Any, base: Any) -> bool:
    """True if the view has each element of its base once, so that it can be computed in the base's place."""
    part, whole = view.meta["val"], base.meta["val"]
    return (
        part.element_size() == whole.element_size()
        and statically_known_true(part.numel() == whole.numel())
        and order_in_memory(view) is not None
    )


def has_plain_strides(node: Any) -> bool:
    """False for gaps, and for a dimension of 0 or 1 that has another stride than its place in the layout gives."""
    example = node.meta["val"]
    stride = 1
    for axis in reversed(layout(node) or range(example.dim())):
        if not statically_known_true(example.stride(axis) == stride) or statically_known_true(example.shape[axis] == 0):
            return False
        stride = stride * example.shape[axis]
    return True
