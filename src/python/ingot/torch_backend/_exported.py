"""An `ExportedProgram` as a `Program`, which needs no PyTorch from then on."""

import os
import zipfile
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from .._builder import Dim, Instruction, make_op
from .._native import Error
from .._program import Program
from ._decompositions import decompositions
from ._guards import conditions_of
from ._handover import explain, unknown_nodes
from ._lowering import BOOL, DOUBLE, INT64, Graph, Value
from ._nodes import needed_nodes
from ._restating import restate
from ._sizes import Sizes, dimension, expression_of, is_size
from ._storage import is_tensor

_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION, OutputKind.USER_INPUT_MUTATION)


def from_torch(source: Any) -> Program:
    exported = _load(source) if isinstance(source, str | os.PathLike) else source
    if not isinstance(exported, torch.export.ExportedProgram):
        raise Error(f"from_torch takes what torch.export.export gives, or a .pt2 file's path, not {type(source)}")
    with torch.no_grad():
        lowered = exported.run_decompositions(decompositions())
    restate(lowered.graph_module)
    results = list(zip(lowered.graph_signature.output_specs, lowered.graph.output_node().args[0], strict=True))
    results = [it for it in results if it[0].kind == OutputKind.USER_OUTPUT and it[1] is not None] + [
        it for it in results if it[0].kind in _MUTATIONS
    ]
    nodes = needed_nodes(lowered.graph, [node for _, node in results if isinstance(node, torch.fx.Node)])
    if refused := unknown_nodes(nodes):
        raise Error(f"Ingot cannot compile {explain(refused)}")
    if not results:
        raise Error("the exported program has no outputs")

    program = Program()
    placeholders = lowered.graph.find_nodes(op="placeholder")
    main = program.get_main_module()
    sizes = Sizes([], _symbols_of(placeholders, lowered.range_constraints))
    g = Graph(main, sizes, lambda: main.add_instruction(make_op("random_seed")))
    inputs = _add_inputs(g, lowered, {spec.target for spec, _ in results if spec.kind in _MUTATIONS})
    g.lower(nodes)

    values = [_as_tensor(g, node) for _, node in results]
    if g.checks:
        # The model's assertions would else be dead code, or outputs of their own.
        values[0] = g.where(g.all_checks(), values[0], 0, values[0].dtype)
    for text, condition in conditions_of(exported, inputs):
        values[0] = g.add("checked", values[0], condition=condition, message=f"it was exported for {text}")
    names = [f"{spec.target}.new" if spec.kind in _MUTATIONS else f"output{i}" for i, (spec, _) in enumerate(results)]
    g.module.add_return(values, names)
    return program


def _load(path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile) as reason:
        raise Error(f"{os.fspath(path)}: it cannot be read as a file of torch.export.save: {reason}") from reason


def _symbols_of(placeholders: list[Any], ranges: dict[Any, Any]) -> dict[Any, Dim]:
    """Each is named for the first dimension in which it occurs."""
    found: dict[Any, Dim] = {}
    for node in placeholders:
        if is_size(node.meta.get("val")):
            raise Error(f"the input '{node.name}' is an integer that changes between calls; pass it as a tensor")
        for axis, size in enumerate(node.meta["val"].shape if is_tensor(node) else ()):
            for name in sorted(expression_of(size).free_symbols - found.keys(), key=str) if is_size(size) else ():
                label = f"{node.name}_dim{axis}" + ("" if expression_of(size).is_Symbol else f"_{name}")
                found[name] = dimension(label, ranges[name])
    return found


def _add_inputs(g: Graph, lowered: Any, mutated: set[str]) -> list[Any]:
    """Gives the user's inputs: the dimensions of each tensor, and else the value that was exported."""
    weights = {**lowered.state_dict, **lowered.constants}
    inputs = []
    for spec, node in zip(lowered.graph_signature.input_specs, lowered.graph.find_nodes(op="placeholder"), strict=True):
        is_users = spec.kind == InputKind.USER_INPUT
        if is_tensor(node) and (is_users or spec.target in mutated):
            g.values[node] = g.parameter(spec.target or node.name, node.meta["val"])
        elif is_tensor(node) and node.users:
            g.values[node] = g.literal(weights[spec.target])
        if is_users:
            inputs.append(g.sizes.dims(node.meta["val"]) if is_tensor(node) else node.meta.get("val"))
    return inputs


def _as_tensor(g: Graph, result: Any) -> Instruction:
    value = g.value_of(result) if isinstance(result, torch.fx.Node) else result
    if isinstance(value, Value):
        return g.stored(value)
    return g.tensor(value, BOOL if isinstance(value, bool) else DOUBLE if isinstance(value, float) else INT64)
