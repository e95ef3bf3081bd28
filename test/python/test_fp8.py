"""FP8 conversions against ml_dtypes and ONNX's saturation, bit for bit apart from a NaN's sign and payload."""

import ml_dtypes
import numpy as np
import pytest

import ingot

FP8 = {
    "fp8e4m3fn": ml_dtypes.float8_e4m3fn,
    "fp8e5m2": ml_dtypes.float8_e5m2,
    "fp8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "fp8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
}
WIDE = {"float": np.float32, "half": np.float16, "bf16": ml_dtypes.bfloat16}

# Each is a view in the text form, of a matrix, and the same in NumPy.
LAYOUTS = {
    "plain": ("identity", lambda x: x),
    "transposed": ("transpose{permutation=[1, 0]}", lambda x: x.T),
    "strided": ("slice{axes=[1], starts=[1], ends=[99], steps=[2]}", lambda x: x[:, 1::2]),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(
    params=[
        "ref",
        "cpu",
        pytest.param("gpu", marks=pytest.mark.gpu),
        *(f"sim:{chip}" for chip in ["sm_80", "sm_90a", "gfx942", "gfx950", "gfx1201"]),
    ]
)
def target(request):
    return request.param


def all_values(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def boundaries(dtype):
    """The format's numbers and the midpoints between them, each with both neighbours, and the extremes of float32."""
    numbers = all_values(dtype).astype(np.float32)
    numbers = np.unique(np.abs(numbers[np.isfinite(numbers)]))
    # The next number that there would be decides what overflows.
    numbers = np.append(numbers, 2 * numbers[-1] - numbers[-2])
    limits = np.finfo(np.float32)
    points = np.concatenate([numbers, (numbers[:-1] + numbers[1:]) / 2, [limits.tiny, limits.max, np.inf]])
    bits = points.astype(np.float32).view(np.uint32)
    bits = np.concatenate([bits, bits + 1, np.maximum(bits, 1) - 1, np.array([0x7FC00000, 0x7FFFFFFF], np.uint32)])
    return np.concatenate([bits, bits | 0x80000000]).view(np.float32)


def as_matrix(values, layout):
    """A matrix that still shows every value when it is seen through the layout."""
    values = np.repeat(values, 2 if layout == "strided" else 1)
    return np.resize(values, (-(-len(values) // 32), 32))


def convert(target, x, source, layout, conversions):
    lines = [f'x = @param "x" : {source}{list(x.shape)}', f"v = {LAYOUTS[layout][0]}(x)"]
    lines += [f"y{i} = convert{{{attributes}}}(v)" for i, attributes in enumerate(conversions)]
    lines.append(f"@return({', '.join(f'y{i}' for i in range(len(conversions)))})")
    return ingot.parse_text("\n".join(lines)).compile(target).run({"x": x})


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype
    nan = np.isnan(expected.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(actual.astype(np.float32)), nan)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual[~nan].view(bits), expected[~nan].view(bits))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fp8", FP8)
def test_every_code_widens(target, fp8, layout):
    x = as_matrix(all_values(FP8[fp8]), layout)
    results = convert(target, x, fp8, layout, [f"target_type={name}_type" for name in WIDE])
    for result, dtype in zip(results, WIDE.values(), strict=True):
        assert_same_bits(result, LAYOUTS[layout][1](x).astype(np.float32).astype(dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("wide", WIDE)
def test_every_input_or_boundary_narrows(target, wide, layout):
    values = np.concatenate([boundaries(it) for it in FP8.values()]) if wide == "float" else all_values(WIDE[wide])
    x = as_matrix(values, layout)
    modes = [(name, saturate) for name in FP8 for saturate in (0, 1)]
    results = convert(target, x, wide, layout, [f"target_type={name}_type, saturate={it}" for name, it in modes])
    seen = LAYOUTS[layout][1](x).astype(np.float32)
    for result, (name, saturate) in zip(results, modes, strict=True):
        largest = float(ml_dtypes.finfo(FP8[name]).max)
        assert_same_bits(result, (np.clip(seen, -largest, largest) if saturate else seen).astype(FP8[name]))


@pytest.mark.parametrize("length", [1, 3, 6])
@pytest.mark.parametrize("fp8", ["fp8e4m3fn", "fp8e5m2fnuz"])
def test_lengths_that_fill_no_register(target, fp8, length):
    x = np.linspace(-7, 300, length, dtype=np.float32)
    [codes] = convert(target, x, "float", "plain", [f"target_type={fp8}_type"])
    assert_same_bits(codes, x.astype(FP8[fp8]))
    assert_same_bits(convert(target, codes, fp8, "plain", ["target_type=float_type"])[0], codes.astype(np.float32))


def test_division_by_a_row_scale_is_correctly_rounded(target):
    """Quantising depends on it: a quotient that is off in its last bit can land on the other side of a tie."""
    rng = np.random.default_rng(0)

    def numbers(dims, widest_exponent):
        exponents = rng.integers(-widest_exponent, widest_exponent, (dims[0], 1)) + rng.integers(-4, 4, dims)
        return (rng.uniform(1, 2, dims) * np.exp2(exponents)).astype(np.float32)

    special = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3e38, -3, np.nextafter(np.float32(2), 0)], np.float32)
    x = np.concatenate([numbers((512, 256), 70), numbers((512, 256), 150)]) * rng.choice(np.float32([-1, 1]), 256)
    x[:, ::37] = 0
    x[:, 1::41] = -0.0
    x[:, 64 : 64 + 16 * len(special) : 16] = special
    scales = np.concatenate([numbers((768, 1), 45), numbers((256, 1), 150)])
    scales[: 8 * len(special), 0] = np.tile(special, 8)
    text = """x = @param "x" : float[1024, 256]
              s = @param "s" : float[1024, 1]
              spread = multibroadcast{out_lens=[1024, 256]}(s)
              y = div(x, spread)"""
    assert_same_bits(ingot.parse_text(text).compile(target).run({"x": x, "s": scales})[0], x / scales)
