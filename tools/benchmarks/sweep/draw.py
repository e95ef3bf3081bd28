"""The random choices of one case, and the ONNX graph that they make."""

import math
import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

T = TypeVar("T")
ROW_LENGTHS = (3, 10, 17, 64, 80, 197, 384, 768, 1000, 4096, 11008, 32000, 50257, 151936)
CHANNELS = (3, 8, 16, 24, 32, 37, 64, 96, 128, 256)


class Draw:
    """A case's name is its seed. `scale` multiplies the elements of its large tensors."""

    def __init__(self, name: str, floats: Sequence[Any], scale: float) -> None:
        self._choices = random.Random(name)
        self.numbers = np.random.default_rng(self._choices.getrandbits(64))
        self._scale = scale
        self.type = np.dtype(self.pick(*floats))
        self._is_symbolic = self.chance(0.2)
        self.inputs: dict[str, Any] = {}
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def pick(self, *options: T) -> T:
        return self._choices.choice(options)

    def chance(self, share: float) -> bool:
        return self._choices.random() < share

    def elements(self, least: float = 1e5, most: float = 2e6) -> int:
        return max(int(self._scale * least * (most / least) ** self._choices.random()), 1)

    def rows(self, least: float = 1e5, most: float = 2e6) -> list[int]:
        """From many tiny rows to a few huge ones."""
        total = self.elements(least, most)
        length = self.pick(*(it for it in ROW_LENGTHS if it <= max(total, ROW_LENGTHS[0])))
        return [max(total // length, 1), length]

    def image(self, rank: int = 0, channels: int = 0, least: float = 1e5, most: float = 2e6) -> list[int]:
        """[batch, channels, one to three sides]."""
        rank, channels = rank or self.pick(1, 2, 2, 2, 3), channels or self.pick(*CHANNELS)
        batch = self.pick(1, 1, 2, 4)
        side = max(round((self.elements(least, most) / batch / channels) ** (1 / rank)), 7)
        if self.chance(0.5):
            side = math.ceil(side / 8) * 8
        return [batch, channels, *[side] * rank]

    def normal(self, dims: Sequence[int], deviation: float = 1) -> Any:
        return (self.numbers.standard_normal(dims, np.float32) * deviation).astype(self.type)

    def given(self, array: Any) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.ascontiguousarray(array)
        return name

    def input(self, dims: Sequence[int]) -> str:
        return self.given(self.normal(dims))

    def constant(self, values: Any, dtype: Any = None) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self._constants)}"))
        return self._constants[-1].name

    def weights(self, dims: Sequence[int], terms: int = 1) -> str:
        return self.constant(self.normal(dims, terms**-0.5))

    def ops(self, op: str, inputs: Sequence[str], results: int, **attributes: Any) -> list[str]:
        names = [f"y{len(self._nodes)}_{i}" for i in range(results)]
        self._nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(op, inputs, 1, **attributes)[0]

    def features(self, dims: Sequence[int]) -> str:
        """An image as a network has it: an input, one with its channels last, or a convolution's result."""
        batch, channels, *sides = dims
        source = self.pick("input", "input", "channels last", "convolution")
        if source == "channels last":
            order = [0, len(dims) - 1, *range(1, len(dims) - 1)]
            return self.op("Transpose", self.input([batch, *sides, channels]), perm=order)
        if source == "convolution" and self.type != np.float64:
            return self.op("Conv", self.input([batch, 16, *sides]), self.weights([channels, 16, *[1] * len(sides)], 16))
        return self.input(dims)

    def activated(self, x: str) -> str:
        """`x`, or an activation of it."""
        activation = self.pick("", "", "Relu", "Sigmoid")
        if activation == "Sigmoid":
            return self.op("Mul", x, self.op(activation, x))
        return self.op(activation, x) if activation else x

    def without_doubles(self) -> None:
        """For the ops that a peer lacks in float64."""
        if self.type == np.float64:
            self.type = np.dtype(np.float32)

    def model(self, outputs: Sequence[str]) -> ModelProto:
        """In a fifth of the cases, the inputs' first dimensions are symbolic."""
        inputs = []
        for name, array in self.inputs.items():
            dims = [
                f"n{it}" if axis == 0 and self._is_symbolic and it > 1 else it for axis, it in enumerate(array.shape)
            ]
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims))
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "case", inputs, results, self._constants)
        # Opset 22 only adds bfloat16, and ONNX Runtime lacks some of its ops.
        opset = 22 if self.type.name == "bfloat16" else 21
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def describe(model: ModelProto) -> str:
    """The inputs' types, then each node with its attributes and its constants."""

    def spell(tensor: TensorProto) -> str:
        if math.prod(tensor.dims) > 8 or len(tensor.dims) > 1:
            return "x".join(map(str, tensor.dims))
        return (
            str(numpy_helper.to_array(tensor).astype(float).round(2).tolist()).replace(".0,", ",").replace(".0]", "]")
        )

    constants = {it.name: spell(it) for it in model.graph.initializer}
    parts = []
    for it in model.graph.input:
        tensor = it.type.tensor_type
        dims = "x".join(dim.dim_param or str(dim.dim_value) for dim in tensor.shape.dim)
        parts.append(f"{helper.tensor_dtype_to_np_dtype(tensor.elem_type)}[{dims}]")
    for node in model.graph.node:
        details = [constants[name] for name in node.input if name in constants]
        details += [f"{name}={value}" for name, value in attributes_of(node).items()]
        parts.append(node.op_type + (f"({','.join(details)})".replace(" ", "") if details else ""))
    return " ".join(parts)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    values = {it.name: helper.get_attribute_value(it) for it in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
