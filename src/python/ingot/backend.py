"""ONNX's standard backend interface. Unlike the rest of the package, it needs the package `onnx`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

from . import _checks
from ._executable import Executable
from ._native import Error
from ._program import parse_onnx, resolve_target

_DEVICES = {"CPU": "cpu", "CUDA": "gpu", "CUDA:0": "gpu"}
_CACHED_EXECUTABLES = 64


class PreparedModel(base.BackendRep):
    """A model that is compiled once, or once for each value of the inputs that its ops need as constants."""

    def __init__(self, model: onnx.ModelProto, target: str) -> None:
        self._bytes = model.SerializeToString()
        self._target = resolve_target(target)
        initializers = {tensor.name for tensor in model.graph.initializer}
        self._inputs = {it.name: it.type.tensor_type for it in model.graph.input if it.name not in initializers}
        self._results = base.namedtupledict("Outputs", [it.name for it in model.graph.output])
        self._unshaped = [it.name for it in model.graph.input if it.name in self._inputs and _lacks_shape(it.type)]
        self._compiled = functools.lru_cache(_CACHED_EXECUTABLES)(self._compile)
        self.constant_inputs: frozenset[str] = frozenset()
        if not self._unshaped:
            try:
                self._compiled(b"", ())
            except Error as refusal:
                self._learn_constants(refusal, self.constant_inputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are arrays, in the graph's order or by name. The results can be indexed in both ways too."""
        _refuse_options(kwargs)
        arrays = self._by_name(inputs)
        shapes = tuple(arrays[name].shape for name in self._unshaped)
        while True:
            constants = self.constant_inputs
            try:
                executable = self._compiled(self._initializers(constants, arrays), shapes)
                break
            except Error as refusal:
                self._learn_constants(refusal, constants)
        return self._results(*executable.run({name: x for name, x in arrays.items() if name not in constants}))

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        if isinstance(inputs, Sequence) and len(inputs) == len(self._inputs):
            inputs = dict(zip(self._inputs, inputs, strict=True))
        if not isinstance(inputs, Mapping) or inputs.keys() != self._inputs.keys():
            raise Error(f"give one array for each of the inputs {list(self._inputs)}, in that order or by name")
        return {name: np.asarray(x) for name, x in inputs.items()}

    def _learn_constants(self, refusal: Error, known: frozenset[str]) -> None:
        """The importer names the inputs that it needs the values of. Any other refusal is final."""
        needed = {name for name in self._inputs if f"the graph's input '{name}'" in str(refusal)} - known
        # Axes and sizes come as numbers or lists. Anything else is data, which is never folded.
        if not needed or any(len(self._inputs[name].shape.dim) > 1 or name in self._unshaped for name in needed):
            raise refusal
        self.constant_inputs |= needed

    def _initializers(self, names: frozenset[str], arrays: Mapping[str, Any]) -> bytes:
        """The bytes that, appended to the model's, make these inputs constants: Protobuf merges the two messages."""
        addition = onnx.ModelProto()
        for name in sorted(names):
            declared, x = self._inputs[name], arrays[name]
            dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
            dims = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
            fits = x.ndim == len(dims) and all(dim in (-1, size) for dim, size in zip(dims, x.shape, strict=True))
            if x.dtype.name != dtype.name or not fits:
                raise Error(f"input '{name}' is {x.dtype}{list(x.shape)} but must be {dtype}{dims}")
            addition.graph.initializer.append(numpy_helper.from_array(x.astype(dtype), name))
        return bytes(addition.SerializeToString())

    def _compile(self, initializers: bytes, shapes: tuple[tuple[int, ...], ...]) -> Executable:
        input_dims = dict(zip(self._unshaped, shapes, strict=True))
        return parse_onnx(self._bytes + initializers, input_dims).compile(self._target)


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """`device` is "CPU", "CUDA" for the GPU of either maker, or the name of a target."""
    _refuse_options(kwargs)
    _checks.instance(model, onnx.ModelProto, "model", "an onnx.ModelProto")
    return PreparedModel(model, _DEVICES.get(device, device))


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
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
    return run_model(model, arrays, device)


def supports_device(device: str) -> bool:
    """False for a name that is no device or target, and for "CUDA" where there is no GPU."""
    try:
        resolve_target(_DEVICES.get(device, device))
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


def _lacks_shape(declared: onnx.TypeProto) -> bool:
    return bool(declared.HasField("tensor_type") and not declared.tensor_type.HasField("shape"))


def _refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise Error(f"ingot.backend has no options, but was given {list(options)}")
