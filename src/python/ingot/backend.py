"""ONNX's standard backend interface. Unlike the rest of the package, it needs the package `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from . import _checks
from ._native import Error
from ._program import parse_onnx, resolve_target

_DEVICES = {"CPU": "cpu", "CUDA": "gpu"}


def _target_of(device: str) -> str:
    kind, colon, index = device.partition(":")
    return _DEVICES.get(kind, kind) + colon + index


class PreparedModel(base.BackendRep):
    """A compiled model. `constant_inputs` are those that give an axis or a rank, for which a call compiles it."""

    def __init__(self, model: onnx.ModelProto, target: str) -> None:
        self._executable = parse_onnx(model.SerializeToString()).compile(target)
        self._inputs = [it.name for it in self._executable.inputs]
        self._results = base.namedtupledict("Outputs", [it.name for it in model.graph.output])
        self.constant_inputs = frozenset(self._executable.constant_inputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are arrays, in the graph's order or by name. The results can be indexed in both ways too.

        A sequence is a list of arrays, and an optional with no value is None.
        """
        _refuse_options(kwargs)
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        if isinstance(inputs, Sequence) and len(inputs) == len(self._inputs):
            inputs = dict(zip(self._inputs, inputs, strict=True))
        if not isinstance(inputs, Mapping) or inputs.keys() != set(self._inputs):
            raise Error(f"give one array for each of the inputs {self._inputs}, in that order or by name")
        return self._results(*self._executable.run(inputs))


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """`device` is "CPU", "CUDA" or such as "CUDA:1" for a GPU of either maker, or the name of a target."""
    _refuse_options(kwargs)
    _checks.instance(model, onnx.ModelProto, "model", "an onnx.ModelProto")
    return PreparedModel(model, _target_of(device))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Prepares the model and runs it once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
) -> tuple[Any, ...]:
    """Runs one node, by default in the newest opset. The outputs are inferred, so `outputs_info` is not needed."""
    names = [name for name in node.input if name]
    if len(inputs) != len(names):
        raise Error(f"give one array for each of the node's inputs {names}")
    arrays = dict(zip(names, inputs, strict=True))
    declared = [_value_info(name, x) for name, x in arrays.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
    return run_model(model, arrays, device)


def supports_device(device: str) -> bool:
    """False for a name that is no device or target, and for "CUDA" where there is no GPU."""
    try:
        resolve_target(_target_of(device))
    except Error:
        return False
    return True


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether `prepare` accepts the model."""
    try:
        prepare(model, device, **kwargs)
    except Error:
        return False
    return True


def _value_info(name: str, value: Any) -> onnx.ValueInfoProto:
    """A list of arrays is a sequence."""
    if isinstance(value, list) and value and all(isinstance(item, np.ndarray) for item in value):
        element_type = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, element_type, [None] * value[0].ndim)
    array = np.asarray(value)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise Error(f"ingot.backend has no options, but was given {list(options)}")
