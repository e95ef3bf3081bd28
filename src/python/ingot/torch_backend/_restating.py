"""Decompositions of the ops that take functions, which PyTorch's own tracing leaves whole."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from ._associative_scan import associative_scan
from ._decompositions import decompositions
from ._flex_attention import flex_attention
from ._nodes import attribute_of

# Each takes the numbers of the results that are read, and then the op's arguments.
_RESTATEMENTS: dict[str, Callable[..., Sequence[Any]]] = {
    "flex_attention": flex_attention,
    "associative_scan": associative_scan,
}


def restate(module: Any) -> None:
    """Replaces such nodes in an ATen graph, and in the graphs inside it."""
    for each in [it for it in module.modules() if isinstance(it, torch.fx.GraphModule)]:
        found = [
            node
            for node in each.graph.nodes
            if getattr(node.target, "namespace", "") == "higher_order" and node.target.__name__ in _RESTATEMENTS
        ]
        for node in found:
            _replace(node)
        if found:
            each.recompile()


def _replace(node: Any) -> None:
    inputs = [it for it in node.all_input_nodes if it.op != "get_attr" or not callable(attribute_of(it))]
    wanted = sorted({user.args[1] for user in node.users if user.target is operator.getitem and user.users})

    def restated(*values: Any) -> list[Any]:
        given = dict(zip(inputs, values, strict=True))
        arguments = torch.fx.map_arg(node.args, lambda it: given[it] if it in given else attribute_of(it))
        results = _RESTATEMENTS[node.target.__name__](wanted, *arguments)
        return [_with_strides_of(node.meta["val"][i], results[i]) for i in wanted]

    with node.meta["val"][0].fake_mode:
        traced = make_fx(restated, decompositions())(*(it.meta["val"] for it in inputs))
    traced.graph.eliminate_dead_code()
    results = dict(zip(wanted, _inline(traced.graph, inputs, node), strict=True))
    for user in list(node.users):
        if user.users:
            user.replace_all_uses_with(results[user.args[1]])
        node.graph.erase_node(user)
    node.graph.erase_node(node)


def _inline(source: Any, inputs: list[Any], place: Any) -> list[Any]:
    """The copies come before `place`, and have its module and its line."""
    graph = place.graph
    copies = dict(zip(source.find_nodes(op="placeholder"), inputs, strict=True))
    with graph.inserting_before(place):
        for node in source.nodes:
            if node.op == "get_attr":
                name = f"{place.name}_{node.target}"
                setattr(graph.owning_module, name, attribute_of(node))
                copies[node] = graph.create_node("get_attr", name)
            elif node.op == "call_function":
                copies[node] = graph.node_copy(node, copies.__getitem__)
            else:
                continue
            copies[node].meta = place.meta | {"val": node.meta.get("val")}
    return [copies[it] for it in source.output_node().args[0]]


def _with_strides_of(example: Any, x: Any) -> Any:
    """The nodes that follow are traced for those."""
    laid_out = torch.empty_permuted(example.shape, example.dim_order(), dtype=example.dtype, device=x.device)
    return torch.ops.aten.copy(laid_out, x)
