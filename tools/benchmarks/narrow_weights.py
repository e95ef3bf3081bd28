"""bf16 and 4-bit weights on the CPU, against Ingot's own float32 and a loop that only reads memory."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

import ingot

from . import int8_models, minilm
from .case import Measure, Settings
from .host_timing import time_calls
from .results import Result, summarise_profile

# Those of an 8B model's MLP, whose 4-bit weights are larger than the caches.
WIDTHS = (4096, 14336, 4096)
TINY_WIDTHS = (64, 96, 64)
GROUP = 32
ROWS = [1, 4, 16, 64, 256]
# As shares of the largest output.
BF16_TOLERANCE = 3e-2
INT4_TOLERANCE = 1e-5


def _race(
    name: str, pair: list[ingot.Executable], inputs: dict[str, Any], tolerance: float, settings: Settings
) -> Result:
    """`pair` has the narrow executable, then that in float32."""
    result = Result(name, note="float32", kernels=len(pair[0].kernels))
    narrow, wide = (exe.run(inputs)[0] for exe in pair)
    result.error = float(np.abs(narrow - wide).max() / np.abs(wide).max())
    result.status = "ok" if result.error <= tolerance else "WRONG"
    result.milliseconds, result.peer_milliseconds = time_calls([partial(exe.run, inputs) for exe in pair], 7)
    if settings.profile:
        result.profile = summarise_profile(pair[0].profile(inputs, 3))
    return result


def _compiled(nodes: list[Any], constants: dict[str, Any], width: int) -> ingot.Executable:
    graph = helper.make_graph(
        nodes,
        "layers",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["rows", width])],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, key) for key, values in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return ingot.parse_onnx(helper.make_model(graph, opset_imports=opsets).SerializeToString()).compile("cpu")


def _layers(widths: tuple[int, ...]) -> tuple[list[ingot.Executable], int]:
    """Products with seeded 4-bit weights, the same with their values in float32, and the bytes of the first."""
    random = np.random.default_rng(0)
    coded, plain, matrices = [], [], {}
    codes: dict[str, Any] = {}

    def unpacked(pairs: Any) -> Any:
        return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1).astype(np.float32)

    for i, (depth, columns) in enumerate(pairwise(widths)):
        groups = depth // GROUP
        pairs = random.integers(256, size=(columns, groups, GROUP // 2), dtype=np.uint8)
        scales = random.uniform(1e-3, 4e-3, (columns, groups)).astype(np.float32)
        zeros = random.integers(256, size=(columns, (groups + 1) // 2), dtype=np.uint8)
        codes |= {f"q{i}": pairs, f"s{i}": scales, f"z{i}": zeros}
        values = (unpacked(pairs) - unpacked(zeros)[:, :groups, None]) * scales[..., None]
        matrices[f"w{i}"] = values.reshape(columns, depth)
        sizes: dict[str, Any] = {"K": depth, "N": columns, "block_size": GROUP}
        inputs, outputs = [f"x{i}", f"q{i}", f"s{i}", f"z{i}"], [f"x{i + 1}"]
        coded.append(helper.make_node("MatMulNBits", inputs, outputs, domain="com.microsoft", **sizes))
        plain.append(helper.make_node("Gemm", [f"x{i}", f"w{i}"], outputs, transB=1))
    pair = [_compiled(coded, codes, widths[0]), _compiled(plain, matrices, widths[0])]
    return pair, sum(each.nbytes for each in codes.values())


def _measure_int4(name: str, settings: Settings) -> list[Result]:
    widths = TINY_WIDTHS if settings.tiny else WIDTHS
    pair, size = _layers(widths)
    random = np.random.default_rng(1)
    inputs = {rows: {"x0": random.standard_normal((rows, widths[0]), np.float32)} for rows in ROWS}
    results = [_race(f"{name}/{rows}", pair, inputs[rows], INT4_TOLERANCE, settings) for rows in ROWS]

    streamed = Result(f"{name}/1/stream", results[0].status, "torch.sum of as many bytes")
    contenders = [partial(pair[0].run, inputs[1]), partial(torch.sum, torch.ones(size // 4))]
    streamed.milliseconds, streamed.peer_milliseconds = time_calls(contenders, 15, 2)
    return [*results, streamed]


def _measure(name: str, settings: Settings) -> list[Result]:
    program = ingot.parse_onnx(minilm.download())
    pair = [program.compile("cpu", precision="bf16"), program.compile("cpu")]
    results = [
        _race(f"{name}/bf16/{batch}x{length}", pair, minilm.sentence_batch(batch, length), BF16_TOLERANCE, settings)
        for batch, length in (int8_models.SIZES[:1] if settings.tiny else int8_models.SIZES)
    ]
    return results + _measure_int4(f"{name}/int4", settings)


def prepare(name: str, settings: Settings) -> Measure:
    minilm.download()
    return partial(_measure, name, settings)
