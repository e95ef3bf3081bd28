"""Window ops, group norm, cross-entropy and quantisation against PyTorch and NumPy, and the kernels that they take."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional

import ingot
from onnx_graphs import assert_matches

rng = np.random.default_rng(0)
E4M3 = ml_dtypes.float8_e4m3fn
TYPE_NAMES = {np.dtype(np.float32): "float", np.dtype(np.int64): "int64", np.dtype(E4M3): "fp8e4m3fn"}


def real(*dims):
    return rng.standard_normal(dims).astype(np.float32)


def parse(body, **shapes):
    return ingot.parse_text("".join(f'{name} = @param "{name}" : {shape}\n' for name, shape in shapes.items()) + body)


def run(target, body, **inputs):
    shapes = {name: f"{TYPE_NAMES[x.dtype]}{list(x.shape)}" for name, x in inputs.items()}
    return parse(body, **shapes).compile(target).run(inputs)


def test_windows_of_symbolic_images(target):
    part = parse("y = win_part{window=4}(x)", x="float[b, h, w, 3]").compile(target)
    unpart = "y = win_unpart{window=4, height=h, width=w}(x)"
    unpart = parse(unpart, x="float[n, 4, 4, 3]", like="float[b, h, w, 3]").compile(target)
    for batch, height, width in [(2, 9, 6), (1, 8, 4), (3, 1, 13), (0, 5, 5)]:
        x = real(batch, height, width, 3)
        padded = functional.pad(torch.tensor(x), (0, 0, 0, -width % 4, 0, -height % 4))
        expected = padded.unfold(1, 4, 4).unfold(2, 4, 4).movedim(3, 5).flatten(0, 2).numpy()
        np.testing.assert_array_equal(part.run({"x": x})[0], expected)
        np.testing.assert_array_equal(unpart.run({"x": expected, "like": x})[0], x)


def test_relative_positions_of_symbolic_sizes(target):
    exe = parse("y = get_rel_pos{q_size=q, k_size=k}(t)", t="float[n, 5]", like="float[q, k]").compile(target)
    for queries, keys, length in [
        (7, 7, 13),
        (6, 10, 19),
        (15, 9, 29),
        (7, 7, 27),
        (14, 3, 5),
        (1, 1, 1),
        (21, 49, 97),
    ]:
        table = real(length, 5)
        rows = 2 * max(queries, keys) - 1
        resized = functional.interpolate(torch.tensor(table).double().T[None], rows, mode="linear")[0].T.float()
        down = torch.arange(queries)[:, None] * max(keys / queries, 1.0)
        across = torch.arange(keys).flip(0) * max(queries / keys, 1.0)
        assert_matches(exe.run({"t": table, "like": real(queries, keys)}), [resized[(down + across).long()].numpy()])


def test_add_rel_pos(target):
    scores, h, w = real(2, 12, 35), real(2, 3, 4, 5), real(2, 3, 4, 7)
    expected = scores.reshape(2, 3, 4, 5, 7) + h[..., None] + w[..., None, :]
    assert_matches(run(target, "y = add_rel_pos(a, h, w)", a=scores, h=h, w=w), [expected.reshape(scores.shape)])


@pytest.mark.parametrize(("op", "groups"), [("group_norm{num_groups=3}", 3), ("layer_norm{axis=1}", 1)])
def test_variance_is_accurate_with_a_large_mean(target, op, groups):
    x = real(2, 6, 700) + np.float32(1e4)
    ones = np.ones(6 if groups == 3 else 700, np.float32)
    [y] = run(target, f"y = {op}(x, w, b)", x=x, w=ones, b=0 * ones)
    expected = functional.group_norm(torch.tensor(x).double(), groups).numpy()
    # float32 has steps of 1e-3 at 1e4, so the mean may be off by a few. The mean of squares has steps of 8.
    np.testing.assert_allclose(y, expected, atol=4e-3)
    np.testing.assert_allclose(y.reshape(2, groups, -1).std(-1), 1, atol=1e-4)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy(target, reduction):
    x, labels, weights = real(5, 3001) * 30, np.array([7, -100, 3000, 0, 7]), np.abs(real(3001))
    x[0, :5] = x[1] = -np.inf
    body = f'y = cross_entropy{{reduction="{reduction}", ignore_index=[-100]}}(x, t, w)'
    expected = functional.cross_entropy(*map(torch.tensor, (x, labels, weights)), reduction=reduction)
    assert_matches(run(target, body, x=x, t=labels, w=weights), [expected.numpy()])


def test_a_class_out_of_range_is_an_error(target):
    with pytest.raises(ingot.Error, match="out of range"):
        run(target, "y = cross_entropy(x, t)", x=real(2, 5), t=np.array([1, 5]))


def quantized(block, source="x"):
    attributes = f"{{out_type=fp8e4m3fn_type, block={block}}}"
    return f"s = quantization_scale{attributes}({source})\nq = quantizelinear{attributes}({source}, s)\n@return(q, s)"


@pytest.mark.parametrize("dims", [(256, 384), (130, 300)])
@pytest.mark.parametrize("block", [[0, 0], [1, 0], [0, 1], [1, 128], [128, 128]], ids=str)
def test_quantization_is_exact(target, block, dims):
    x = real(*dims) * np.exp2(rng.integers(-20, 20, (dims[0], 1))).astype(np.float32)
    x[:128, :128] = x[129] = 0
    lengths = [length or whole for length, whole in zip(block, dims, strict=True)]
    largest = functional.max_pool2d(torch.tensor(np.abs(x))[None], lengths, ceil_mode=True)[0].numpy()
    scales = np.maximum(largest / np.float32(448), np.finfo(np.float32).tiny)
    spread = scales.repeat(lengths[0], 0).repeat(lengths[1], 1)[: dims[0], : dims[1]]

    q, s = run(target, quantized(block), x=x)
    np.testing.assert_array_equal(s, scales)
    np.testing.assert_array_equal(q.view(np.uint8), (x / spread).astype(E4M3).view(np.uint8))
    [y] = run(target, f"y = dequantizelinear{{block={block}}}(q, s)", q=q, s=s)
    np.testing.assert_array_equal(y, q.astype(np.float32) * spread)


NORMED = "sum = add(x, r)\nn = rms_norm(sum, w)\n"
RESIDUAL = {"x": "bf16[rows, 512]", "r": "bf16[rows, 512]", "w": "bf16[512]"}
ONE_KERNEL = {
    "win_part": ("y = win_part{window=14}(x)", {"x": "half[b, 64, 50, 32]"}),
    "win_unpart": ("y = win_unpart{window=14, height=64, width=50}(x)", {"x": "half[n, 14, 14, 32]"}),
    "get_rel_pos": ("y = get_rel_pos{q_size=14, k_size=14}(t)", {"t": "half[27, 64]"}),
    "resized_rel_pos": ("y = get_rel_pos{q_size=14, k_size=9}(t)", {"t": "half[127, 64]"}),
    "unequal_rel_pos": ("y = get_rel_pos{q_size=14, k_size=9}(t)", {"t": "half[27, 64]"}),
    "add_rel_pos": (
        "y = add_rel_pos(a, h, w)",
        {"a": "half[n, 42, 56]", "h": "half[n, 6, 7, 8]", "w": "half[n, 6, 7, 7]"},
    ),
    "group_norm": (
        "y = group_norm{num_groups=8}(x, w, b)",
        {"x": "half[n, 32, 7, 9]", "w": "half[32]", "b": "half[32]"},
    ),
    "cross_entropy": (
        'y = cross_entropy{reduction="none", ignore_index=[-100]}(x, t, w)',
        {"x": "bf16[rows, 1000]", "t": "int64[rows]", "w": "bf16[1000]"},
    ),
    "quantize_rows": (quantized([0]), {"x": "bf16[rows, 512]"}),
    "quantize_vectors": (quantized([128]), {"x": "bf16[rows, 512]"}),
    "quantize_ragged_vectors": (quantized([128]), {"x": "bf16[rows, 500]"}),
    "quantize_blocks": (quantized([128, 128]), {"x": "bf16[256, 512]"}),
    "quantize_symbolic_blocks": (quantized([128, 128]), {"x": "bf16[rows, 512]"}),
    "quantize_gated_vectors": (
        "g = gelu(x)\nh = mul(g, r)\n" + quantized([128], "h"),
        {"x": "bf16[rows, 512]", "r": "bf16[rows, 512]"},
    ),
    "dequantize_ragged_blocks": (
        "y = dequantizelinear{block=[128, 128]}(q, s)",
        {"q": "fp8e4m3fn[130, 300]", "s": "float[2, 3]"},
    ),
    "add_norm_quantize_rows": (NORMED + quantized([0], "n").replace("(q, s)", "(q, s, sum)"), RESIDUAL),
    "add_and_win_part": ("s = add(x, x)\ny = win_part{window=14}(s)\n@return(s, y)", {"x": "half[b, 64, 50, 32]"}),
    "add_norm_quantize_static": (
        NORMED + "q = quantizelinear{out_type=fp8e4m3fn_type}(n, s)\n@return(q, sum)",
        RESIDUAL | {"s": "float[]"},
    ),
}


@pytest.mark.parametrize("chip", ["cpu", "cuda:sm_90a", "hip:gfx942"])
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_is_one_kernel(name, chip):
    body, shapes = ONE_KERNEL[name]
    kernels = parse(body, **shapes).compile(chip).kernels
    assert len(kernels) == 1, [it.name for it in kernels]


@pytest.mark.parametrize("chip", ["cuda:sm_90a", "hip:gfx942"])
@pytest.mark.parametrize("norm", ["rms_norm(sum, w)", "layer_norm(sum, w, w)"])
def test_a_norm_and_scales_by_vector_are_one_gpu_kernel(norm, chip):
    body = f"sum = add(x, r)\nn = {norm}\n" + quantized([128], "n").replace("(q, s)", "(q, s, sum)")
    kernels = parse(body, **RESIDUAL).compile(chip).kernels
    assert len(kernels) == 1, [it.name for it in kernels]
