"""Attention with queries, keys, values and weights in e4m3."""

import ml_dtypes
import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info

OPTION = "fp8-attention"
HOPPER = "sim:sm_90a"
on_each_chip = pytest.mark.parametrize("target", [HOPPER, "sim:sm_89"])
# Rounding three operands and the weights by 2.7% each errs by about 5% in all, where the scores are of order 1.
MOST_ERROR = 0.07


def relative_error(actual, expected):
    return np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def attention(sizes=(80, 80), heads=(2, 2), tokens=("n", "n"), dtype=np.float16, more=(), **attributes):
    (depth, width), (queries, keys) = sizes, tokens
    dims = {"q": (heads[0], queries, depth), "k": (heads[1], keys, depth), "v": (heads[1], keys, width)}
    inputs = [tensor_info(name, [1, *it], dtype) for name, it in dims.items()] + list(more)
    core = node("Attention", " ".join(it.name for it in inputs), "y", name="mixer", **attributes)
    return ingot.parse_onnx(make_model([core], inputs, ["y"], opset=23).SerializeToString())


def operands(queries, keys, sizes=(80, 80), heads=(2, 2), dtype=np.float16):
    random = np.random.default_rng(0)
    dims = {"q": (heads[0], queries, sizes[0]), "k": (heads[1], keys, sizes[0]), "v": (heads[1], keys, sizes[1])}
    return {name: random.standard_normal((1, *it)).astype(dtype) for name, it in dims.items()}


def check(program, inputs, target=HOPPER):
    """The lower bound shows that the operands were rounded."""
    exe = program.compile(target, OPTION)
    assert not exe.slow_paths
    result = exe.run(inputs)[0]
    assert 5e-3 < relative_error(result, program.compile("cpu").run(inputs)[0]) < MOST_ERROR
    return result


@on_each_chip
@pytest.mark.parametrize(
    ("sizes", "heads", "dtype", "attributes"),
    [
        ((128, 128), (4, 1), np.float16, {"is_causal": 1}),
        ((80, 80), (2, 2), ml_dtypes.bfloat16, {}),
        ((40, 72), (2, 1), np.float32, {"is_causal": 1, "softcap": 5.0}),
        ((256, 256), (1, 1), np.float16, {}),
    ],
)
def test_a_prompt_is_near_its_floats(target, sizes, heads, dtype, attributes):
    check(attention(sizes, heads, dtype=dtype, **attributes), operands(267, 267, sizes, heads, dtype), target)


@on_each_chip
def test_one_compile_takes_any_length(target):
    program = attention(is_causal=1)
    exe, plain = program.compile(target, OPTION), program.compile("cpu")
    for inputs in (operands(1, 1), operands(17, 17), operands(128, 128)):
        assert relative_error(exe.run(inputs)[0], plain.run(inputs)[0]) < MOST_ERROR
    assert exe.run(operands(0, 0))[0].shape == (1, 2, 0, 80)


@on_each_chip
def test_codes_that_e4m3_holds_give_the_exact_result(target):
    """Each query picks one key by far, so every key has to meet its own value."""
    random = np.random.default_rng(1)
    keys = random.choice([-4, 4], (1, 2, 300, 80)).astype(np.float16)
    order = random.permutation(300)
    inputs = {"q": keys[:, :, order], "k": keys, "v": random.integers(-8, 9, keys.shape).astype(np.float16)}
    np.testing.assert_array_equal(attention().compile(target, OPTION).run(inputs)[0], inputs["v"][:, :, order])


def test_scales_follow_each_channel_and_each_query():
    inputs = operands(200, 200, dtype=np.float32)
    channels = np.exp2(np.arange(80, dtype=np.float32) - 40)
    scaled = {"q": inputs["q"] / channels, "k": inputs["k"] * channels, "v": inputs["v"] * channels}
    exe = attention(dtype=np.float32).compile(HOPPER, OPTION)
    np.testing.assert_array_equal(exe.run(scaled)[0], exe.run(inputs)[0] * channels)


def test_a_later_token_changes_no_earlier_result():
    program, inputs = attention(is_causal=1), operands(160, 160)
    # Nothing here underflows, even at a quarter of the scale.
    inputs = {name: np.where(abs(it) < 0.02, 0.02, it).astype(np.float16) for name, it in inputs.items()}
    before = check(program, inputs)
    inputs["k"][:, :, -1] = inputs["v"][:, :, -1] = 9
    np.testing.assert_array_equal(check(program, inputs)[:, :, :128], before[:, :, :128])


@pytest.mark.parametrize("slope", [0, 0.01])
def test_long_sums_pass_through_float32(slope):
    """With a slope, the maximum keeps rising between the times at which sums are promoted."""
    sizes, heads = (32, 72), (1, 1)
    inputs = operands(1024, 4400, sizes, heads)
    bias = {"bias": (np.minimum(np.arange(4400), 2300) * slope).astype(np.float16)[None]} if slope else {}
    more = [tensor_info("bias", [1, 4400], np.float16)] if slope else []
    check(attention(sizes, heads, (1024, 4400), more=more), inputs | bias)


@on_each_chip
def test_what_no_query_sees_of_a_cache_may_be_anything(target):
    sizes, heads = (32, 72), (2, 1)
    program = attention(sizes, heads, (1024, "keys"), more=[tensor_info("mask", [1, "keys"], bool)])
    inputs = operands(1024, 150, sizes, heads) | {"mask": np.arange(150)[None] % 50 // 10 % 4 != 0}
    clean = check(program, inputs, target)
    for garbage in (np.nan, 6e4):
        inputs["k"][:, :, ~inputs["mask"][0]] = inputs["v"][:, :, ~inputs["mask"][0]] = garbage
        np.testing.assert_array_equal(program.compile(target, OPTION).run(inputs)[0], clean)


def test_an_infinite_value_reaches_only_its_own_channel():
    inputs = operands(40, 40)
    inputs["v"][0, 1, 7, 5] = np.inf
    is_lost = np.zeros((1, 2, 40, 80), bool)
    is_lost[0, 1, :, 5] = True
    np.testing.assert_array_equal(~np.isfinite(attention().compile(HOPPER, OPTION).run(inputs)[0]), is_lost)


def test_hopper_multiplies_e4m3():
    saved = attention((128, 128), tokens=(4096, 4096)).compile("cuda:sm_90a", OPTION).to_bytes()
    assert b"m64n128k32.f32.e4m3.e4m3" in saved
    assert b".f32.f16.f16" not in saved


@pytest.mark.parametrize(
    ("target", "tokens", "counts"),
    [
        (HOPPER, (48, 48), (48, 48)),
        (HOPPER, ("n", "keys"), (2, 70)),
        ("sim:sm_80", ("n", "n"), (40, 40)),
        ("sim:gfx90a", ("n", "n"), (40, 40)),
        ("cpu", ("n", "n"), (40, 40)),
    ],
)
def test_where_it_would_be_slower_attention_stays_and_says_so(target, tokens, counts):
    program, inputs = attention(tokens=tokens), operands(*counts)
    exe = program.compile(target, OPTION)
    [path] = exe.slow_paths
    assert "slower in FP8" in path.reason
    assert path.nodes == ["mixer"]
    np.testing.assert_array_equal(exe.run(inputs)[0], program.compile(target).run(inputs)[0])


def test_small_heads_stay_where_their_exponentials_take_the_time():
    program = attention((64, 64))
    assert "slower in FP8" in program.compile("cuda:sm_90a", OPTION).slow_paths[0].reason
    assert not program.compile("cuda:sm_89", OPTION).slow_paths


def test_a_kept_node_stays_in_silence():
    exe = attention().compile("cuda:sm_90a", OPTION, keep_fp32=["mixer"])
    assert not exe.slow_paths
    assert b"e4m3" not in exe.to_bytes()


def test_a_list_of_passes_cannot_drop_the_option():
    with pytest.raises(ingot.Error, match="needs the pass quantize_attention"):
        attention().compile(HOPPER, OPTION, passes=ingot.get_passes(HOPPER))
