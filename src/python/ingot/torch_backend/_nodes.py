"""Facts about the nodes of an ATen graph."""

import operator
import re
from typing import Any

import torch

from .._native import Error
from ._sizes import SYMBOLIC


class Refusal(Error):
    """Ingot cannot compile this node, though it may the others."""

    def __init__(self, node: Any, reason: str) -> None:
        self.description = f"{describe(node)}: {reason}"
        super().__init__(f"Ingot cannot compile {self.description}")
        self.node = node
        self.reason = reason


def attribute_of(node: Any) -> Any:
    """What a `get_attr` node stands for."""
    return operator.attrgetter(node.target)(node.graph.owning_module)


def constant_of(node: Any) -> Any:
    """The same, with a tensor on the host. That is kept, as a compile during a capture could not copy it from a GPU."""
    if "ingot_constant" not in node.meta:
        found = attribute_of(node)
        node.meta["ingot_constant"] = found.detach().cpu() if isinstance(found, torch.Tensor) else found
    return node.meta["ingot_constant"]


def computes_tensors(node: Any) -> bool:
    """Arithmetic on sizes is left out, since its results are known as expressions."""
    return node.op == "call_function" and not isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))


def needed_nodes(graph: Any, computed: list[Any]) -> list[Any]:
    """Those that lead to a result or have an effect, but not the checks that PyTorch's own guards make."""
    checks = ("_assert_tensor_metadata", "sym_constrain_range")
    needed = set(computed)
    for node in reversed(graph.nodes):
        has_effect = node.op == "call_function" and node.is_impure() and not node.name.startswith(checks)
        if has_effect or node.op == "placeholder" or needed.intersection(node.users):
            needed.add(node)
    return [node for node in graph.nodes if node in needed]


def describe(node: Any) -> str:
    places = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    return f"{node.target} ({':'.join(places[-1]) if places else node.name})"


def origin(node: Any) -> str:
    """The path of the module that the node is in, then its own name."""
    path, _ = next(reversed((node.meta.get("nn_module_stack") or {"": ("", None)}).values()))
    names = re.findall(r"\w+", re.sub(r"^L\['\w+'\]|\._modules", "", path))
    return "/".join([".".join(names), node.name]) if names else str(node.name)
