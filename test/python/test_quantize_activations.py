"""4-bit weights with int8 activations."""

import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info

RANDOM = np.random.default_rng(0)
OPTION = "int8-activations"


def relative_error(actual, expected):
    return np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def products(exe):
    return [op for kernel in exe.kernels for op in kernel.ops if op in ("dot", "quant_dot")]


def gated(dtype):
    nodes = [
        node("MatMul", "x a", "p"),
        node("MatMul", "x b", "q"),
        node("Mul", "p q", "h"),
        node("MatMul", "h c", "y"),
    ]
    sizes = {"a": (288, 160), "b": (288, 160), "c": (160, 72)}
    weights = {name: (RANDOM.standard_normal(dims) / 16).astype(dtype) for name, dims in sizes.items()}
    return ingot.parse_onnx(
        make_model(nodes, [tensor_info("x", ["n", 288], dtype)], ["y"], weights).SerializeToString()
    )


def compiled(program, target, precision=None):
    return program.compile(target, f"{precision}+{OPTION}" if precision else OPTION)


@pytest.mark.parametrize(
    ("target", "dtype"), [("cpu", np.float32), ("sim:sm_80", np.float32), ("sim:sm_90a", np.float16)]
)
def test_a_converted_model_multiplies_int8(target, dtype):
    program, inputs = gated(dtype), {"x": RANDOM.standard_normal((21, 288)).astype(dtype)}
    exe = compiled(program, target, "int4-weights")
    assert products(exe) == ["quant_dot"] * 3
    assert 1e-3 < relative_error(exe.run(inputs)[0], program.compile("ref", "int4-weights").run(inputs)[0]) < 4e-2


def nbits(bits=4, zeros=None, rows=3):
    columns, groups, group = 1024, 4, 128
    constants = {
        "q": RANDOM.integers(256, size=(columns, groups, group * bits // 8), dtype=np.uint8),
        "s": RANDOM.uniform(-0.02, 0.02, columns * groups).astype(np.float16),
        **({} if zeros is None else {"z": zeros}),
    }
    sizes = {"K": groups * group, "N": columns, "bits": bits, "block_size": group}
    product = node("MatMulNBits", " ".join(["x", *constants]), "y", domain="com.microsoft", **sizes)
    model = make_model([product], [tensor_info("x", [2, rows, groups * group], np.float16)], ["y"], constants)
    return ingot.parse_onnx(model.SerializeToString())


@pytest.mark.parametrize("zeros", [None, RANDOM.integers(256, size=2048, dtype=np.uint8)])
def test_a_file_keeps_its_four_bits_and_takes_wgmma(zeros):
    program, inputs = nbits(zeros=zeros), {"x": RANDOM.standard_normal((2, 3, 512)).astype(np.float16)}
    result = compiled(program, "sim:sm_90a").run(inputs)[0]
    assert 1e-3 < relative_error(result, program.compile("ref").run(inputs)[0]) < 3e-2
    assert relative_error(result, compiled(program, "cpu").run(inputs)[0]) < 1e-3
    saved = compiled(program, "cuda:sm_90a").to_bytes()
    assert b"wgmma.mma_async.sync.aligned.m64n16k32.s32.s8.s8" in saved
    assert len(saved) < 1024 * 512 * 0.9


def test_a_chip_without_wgmma_says_that_it_is_slow():
    assert not compiled(nbits(rows=64), "cuda:sm_90a").slow_paths
    [path] = compiled(nbits(rows=64), "cuda:sm_80").slow_paths
    assert OPTION in path.advice


@pytest.mark.parametrize("options", [{"bits": 8}, {"zeros": np.full(4096, 7.5, np.float16)}])
def test_other_weights_stay(options):
    exe = compiled(nbits(**options), "cpu")
    assert products(exe) == ["dot"]
    assert [path.reason for path in exe.slow_paths] == ["no product takes its activations in int8"]


def test_the_option_is_refused_where_it_cannot_hold():
    with pytest.raises(ingot.Error, match="needs the pass quantize_activations"):
        nbits().compile("cpu", OPTION, passes=ingot.get_passes("cpu"))
    with pytest.raises(ingot.Error, match="is for 4-bit weights"):
        gated(np.float32).compile("cpu", f"int8+{OPTION}", calibration=[{"x": np.ones((1, 288), np.float32)}])
