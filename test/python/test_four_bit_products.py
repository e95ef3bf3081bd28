"""Which kernels a GPU gets for 4-bit weights, and that all of them give the product."""

import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info

RANDOM = np.random.default_rng(0)


def product(rows, depth=416, columns=200, group=32, bits=4, is_gated=False, is_constant=True):
    """The program, and its inputs other than `x`."""
    groups = -(-depth // group)
    tensors, nodes = {}, []
    for name in "ab" if is_gated else "y":
        own = {
            f"{name}q": RANDOM.integers(256, size=(columns, groups, group * bits // 8), dtype=np.uint8),
            f"{name}s": RANDOM.uniform(-0.02, 0.02, columns * groups).astype(np.float16),
            f"{name}z": RANDOM.integers(256, size=columns * -(-groups * bits // 8), dtype=np.uint8),
        }
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": group}
        nodes.append(node("MatMulNBits", " ".join(["x", *own]), name, domain="com.microsoft", **sizes))
        tensors |= own
    given = {} if is_constant else {"yq": tensors.pop("yq")}
    inputs = [
        tensor_info("x", [rows, depth], np.float16),
        *(tensor_info(n, x.shape, x.dtype) for n, x in given.items()),
    ]
    model = make_model([*nodes, *[node("Mul", "a b", "y")] * is_gated], inputs, ["y"], tensors)
    return ingot.parse_onnx(model.SerializeToString()), given


def check(exe, program, rows, given=()):
    inputs = {"x": RANDOM.standard_normal((rows, exe.inputs[0].dims[1])).astype(np.float16), **dict(given)}
    expected = program.compile("cpu").run(inputs)[0].astype(float)
    # Results differ by a rounding to half.
    np.testing.assert_allclose(exe.run(inputs)[0], expected, rtol=2e-3, atol=1e-3 * abs(expected).mean())


def is_interleaved(program, target, precision=None):
    passes = ingot.get_passes(target, precision)
    ingot.run_passes(program, passes[: [it.name for it in passes].index("fuse")])
    return "4, 2, 2, 2]" in str(program)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_80", "sm_90a"])
def test_one_copy_of_the_codes_serves_every_number_of_rows(chip):
    program, _ = product("rows", columns=168)
    exe = program.compile(f"sim:{chip}")
    for rows in (1, 9, 31, 100, 270):
        check(exe, program, rows)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201", "sm_90a"])
@pytest.mark.parametrize(
    "options",
    [
        {"is_gated": True, "group": 16},
        {"depth": 512, "group": 128},
        {"bits": 2, "depth": 448, "group": 64},
        {"is_constant": False},
    ],
)
def test_other_forms(chip, options):
    program, given = product(40, **options)
    check(program.compile(f"sim:{chip}"), program, 40, given)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        ({"group": 128, "depth": 512}, True),
        ({"depth": 400, "group": 16}, False),
        ({"bits": 8}, False),
        ({"is_constant": False}, False),
    ],
)
def test_only_constant_codes_in_whole_vectors_are_interleaved(options, expected):
    assert is_interleaved(product("rows", **options)[0], "cuda:sm_90a") == expected


@pytest.mark.parametrize("precision", ["int4-weights+fp16", "int4-weights+int8-activations"])
def test_a_conversion_is_interleaved_too(precision):
    weights = {"w": RANDOM.standard_normal((256, 256), np.float32)}
    model = make_model([node("MatMul", "x w", "y")], [tensor_info("x", [2, "rows", 256])], ["y"], weights)
    program = ingot.parse_onnx(model.SerializeToString())
    assert len(program.compile("cuda:sm_90a", precision).kernels) == 2
    assert is_interleaved(program, "cuda:sm_90a", precision)


@pytest.mark.parametrize(("rows", "kernels"), [(768, 2), (767, 1), ("rows", 1)])
def test_only_many_rows_have_their_weights_decoded_ahead(rows, kernels):
    program, _ = product(rows, 512, 512)
    exe = program.compile("cuda:sm_90a")
    assert len(exe.kernels) == kernels
    if kernels == 2:
        assert len(exe.to_bytes()) < 512 * 512
        check(program.compile("sim:sm_90a"), program, rows)
