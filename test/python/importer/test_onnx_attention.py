"""ONNX Runtime's attention ops, against ONNX Runtime, across their attributes and optional inputs."""

import numpy as np
import pytest
from onnx import helper

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, tensor_info

rng = np.random.default_rng(0)
TOLERANCE = 5e-6
GQA_INPUTS = [
    "query",
    "key",
    "value",
    "past_key",
    "past_value",
    "seqlens_k",
    "total",
    "cos",
    "sin",
    "position_ids",
    "bias",
    "sink",
    "k_scale",
    "v_scale",
    "q_norm",
    "k_norm",
    "query_seqlens",
]


def real(*dims):
    return rng.standard_normal(dims).astype(np.float32)


def one_node(op, order, data, outputs, constants=None, **attributes):
    """`order` has the names of all the op's inputs, and `data` and `constants` those that it is given."""
    names = [name if name in data or name in (constants or {}) else "" for name in order]
    while not names[-1]:
        names.pop()
    results = [f"y{i}" for i in range(outputs)]
    only = helper.make_node(op, names, results, domain="com.microsoft", **attributes)
    model = make_model([only], [tensor_info(name, x.shape, x.dtype) for name, x in data.items()], results, constants)
    for output in model.graph.output:
        output.CopyFrom(tensor_info(output.name, None))
    return model


def run(model, data, target):
    return ingot.parse_onnx(model.SerializeToString()).compile(target).run(data)


def gqa_inputs(tokens, rows, lengths, packed=False, heads=4, kv_heads=2, size=16):
    """`lengths` are the sequences' after the call, and `rows` the past's."""
    batch = len(lengths)
    data = {"seqlens_k": np.array(lengths, np.int32) - 1}
    if packed:
        data["query"] = real(batch, tokens, (heads + 2 * kv_heads) * size)
    else:
        data |= {"query": real(batch, tokens, heads * size)}
        data |= {name: real(batch, tokens, kv_heads * size) for name in ["key", "value"]}
    if rows is not None:
        data |= {name: real(batch, kv_heads, rows, size) for name in ["past_key", "past_value"]}
    return data


def gqa_model(data, total, outputs=3, **attributes):
    constants = {"total": np.int32(total)}
    return one_node(
        "GroupQueryAttention", GQA_INPUTS, data, outputs, constants, num_heads=4, kv_num_heads=2, **attributes
    )


def assert_gqa_matches(results, expected, lengths, new_tokens):
    """Padded queries, and the cache's rows past a sequence's end, are unspecified."""
    assert [x.shape for x in results] == [x.shape for x in expected]
    for b, (length, count) in enumerate(zip(lengths, new_tokens, strict=True)):
        valid = [(b, slice(count)), *[(b, slice(None), slice(length))] * 2, (b, slice(None), slice(count))]
        for actual, wanted, part in zip(results, expected, valid, strict=False):
            assert_matches([actual[part]], [wanted[part]], TOLERANCE)


# The new tokens, the rows of the past, and each sequence's length after the call.
CALLS = {
    "prompt": (5, None, [5, 3]),
    "prompt into an empty cache": (5, 0, [5]),
    "prompt into a fixed cache": (5, 9, [2, 5]),
    "chunk": (3, 4, [7]),
    "chunk into a fixed cache": (3, 12, [7]),
    "token": (1, 6, [7, 4]),
    "token into a fixed cache": (1, 12, [3, 8]),
}
ROTARY = {"do_rotary": 1}
# The attributes, and the optional inputs.
FEATURES = {
    "plain": ({}, []),
    "packed": (ROTARY, ["packed"]),
    "scale and cap": ({"scale": 0.7, "softcap": 1.5}, ["bias"]),
    "window": ({"local_window_size": 2}, []),
    "smooth": ({"smooth_softmax": 1}, []),
    "sink": ({"local_window_size": 3}, ["sink"]),
    "interleaved": ({**ROTARY, "rotary_interleaved": 1}, []),
    "positions": (ROTARY, ["position_ids"]),
    "both ways": ({"causal": 0}, []),
    "scores": ({"qk_output": 1, "softcap": 2.0}, ["bias"]),
    "weights": ({"qk_output": 2}, []),
}


def check_gqa(target, call, feature):
    tokens, rows, lengths = CALLS[call]
    attributes, wanted = FEATURES[feature]
    total, batch = max(lengths), len(lengths)
    data = gqa_inputs(tokens, rows, lengths, packed="packed" in wanted)
    optional = {
        "bias": real(batch, 1, tokens, total),
        "sink": real(4),
        "position_ids": rng.integers(0, 7, (batch, tokens)),
    }
    data |= {name: x for name, x in optional.items() if name in wanted}
    if "do_rotary" in attributes:
        data |= {"cos": real(12, 8), "sin": real(12, 8)}
    model = gqa_model(data, total, 4 if "qk_output" in attributes else 3, **attributes)
    new_tokens = [min(tokens, length) for length in lengths]
    assert_gqa_matches(run(model, data, target), onnxruntime_results(model, data), lengths, new_tokens)


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("call", CALLS)
def test_group_query_attention(call, feature):
    check_gqa("ref", call, feature)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("call", "feature"), [("prompt", "positions"), ("chunk", "sink"), ("token into a fixed cache", "packed")]
)
def test_group_query_attention_in_kernels(target, call, feature):
    check_gqa(target, call, feature)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90a", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_decoding_reads_only_the_rows_that_it_sees(target):
    lengths, window = [150, 401], 100
    data = gqa_inputs(1, 600, lengths)
    model = gqa_model(data, 401, local_window_size=window)
    expected = onnxruntime_results(model, data)[0]
    for cache in [data["past_key"], data["past_value"]]:
        for entry, length in zip(cache, lengths, strict=True):
            entry[:, : length - window] = entry[:, length:] = np.nan
    assert_matches(run(model, data, target)[:1], [expected], TOLERANCE)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("low", [-np.inf, np.finfo(np.float32).min])
def test_keys_that_a_mask_hides_at_run_time_are_skipped(target, low):
    data = {"q": real(1, 2, 20, 8), "k": real(1, 2, 300, 8), "v": real(1, 2, 300, 8)}
    data["mask"] = np.where(abs(np.arange(300) - 150) < 40, 0, low).astype(np.float32)[None].repeat(20, 0)
    nodes = [
        node("Transpose", "k", "turned", perm=[0, 1, 3, 2]),
        node("MatMul", "q turned", "products"),
        node("Add", "products mask", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v", "y"),
    ]
    model = make_model(nodes, [tensor_info(name, x.shape) for name, x in data.items()], ["y"])
    expected = onnxruntime_results(model, data)
    data["v"][:, :, data["mask"][0] != 0] = np.nan
    assert_matches(run(model, data, target), expected, TOLERANCE)


@pytest.mark.parametrize("tie", [None, {"y1": "past_key", "y2": "past_value"}])
def test_one_compile_takes_a_prompt_in_chunks_and_then_tokens(target, tie):
    tables = {"cos": real(12, 8), "sin": real(12, 8)}
    data = gqa_inputs(3, 0, [3]) | tables | {"total": np.array(3, np.int32)}
    model = one_node("GroupQueryAttention", GQA_INPUTS, data, 3, num_heads=4, kv_num_heads=2, **ROTARY)
    for given in model.graph.input:
        if given.name in ["query", "key", "value"]:
            given.type.tensor_type.shape.dim[1].dim_param = "tokens"
        elif given.name.startswith("past"):
            given.type.tensor_type.shape.dim[2].dim_param = "past"
    executable = ingot.parse_onnx(model.SerializeToString()).compile(target, tie=tie)
    ours = theirs = {name: data[name] for name in ["past_key", "past_value"]}
    for tokens, total in [(3, 3), (4, 7), (1, 8), (1, 9)]:
        data = gqa_inputs(tokens, None, [total]) | tables | {"total": np.array(total, np.int32)}
        results, expected = executable.run(data | ours), onnxruntime_results(model, data | theirs)
        assert_matches([np.asarray(x) for x in results], expected, TOLERANCE)
        ours, theirs = ({"past_key": it[1], "past_value": it[2]} for it in [results, expected])


@pytest.mark.parametrize("target", ["sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("heads", "queries"), [(70, 190), (133, 100)], ids=["three groups", "two groups, two tiles"])
def test_warp_groups_take_turns(target, heads, queries):
    """Only a problem that fills the chip gets several groups, and `ref` would take long over it."""
    data = {
        name: real(1, heads, rows, 8).astype(np.float16) for name, rows in zip("qkv", [queries, 200, 200], strict=True)
    }
    infos = [tensor_info(name, x.shape, x.dtype) for name, x in data.items()]
    model = make_model([node("Attention", "q k v", "y")], infos, ["y"], opset=23)
    q, k, v = (x.astype(np.float32) for x in data.values())
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(8))
    assert_matches(run(model, data, target), [(weights @ v / weights.sum(3, keepdims=True)).astype(np.float16)])


def test_the_rows_of_a_cache_that_no_query_sees_may_hold_nan(target):
    data = gqa_inputs(3, 10, [7, 5])
    model = gqa_model(data, 7, outputs=1, local_window_size=2)
    expected = run(model, data, "ref")
    for cache in (data["past_key"], data["past_value"]):
        cache[0, :, :3] = cache[0, :, 7:] = cache[1, :, :1] = cache[1, :, 5:] = np.nan
    assert_matches(run(model, data, target), expected, TOLERANCE)


def test_group_query_attention_with_padded_chunks_and_a_partial_rotation():
    lengths, counts = [7, 4, 3], [3, 1, 0]
    data = gqa_inputs(3, 12, lengths, size=32) | {"cos": real(12, 8), "sin": real(12, 8)}
    data["query_seqlens"] = np.array(counts, np.int32)
    model = gqa_model(data, 12, **ROTARY)
    assert_gqa_matches(run(model, data, "ref"), onnxruntime_results(model, data), lengths, counts)


def test_group_query_attention_normalizes_queries_and_keys():
    """ONNX Runtime has this only on GPUs, so it is given heads that are normalised already."""
    data = gqa_inputs(3, 4, [7]) | {"cos": real(12, 8), "sin": real(12, 8)}
    weights = {"q_norm": real(16), "k_norm": real(16)}
    results = run(
        gqa_model(data | weights, 7, qk_norm_epsilon=0.5, k_norm_epsilon=0.25, **ROTARY), data | weights, "ref"
    )
    for name, weight, epsilon in [("query", "q_norm", 0.5), ("key", "k_norm", 0.25)]:
        x = data[name].reshape(-1, 16)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weights[weight]
        data[name] = x.reshape(data[name].shape)
    assert_matches(results, onnxruntime_results(gqa_model(data, 7, **ROTARY), data), TOLERANCE)


@pytest.mark.parametrize("length", [0, 7])
def test_a_length_outside_the_cache_is_an_error(target, length):
    data = gqa_inputs(1, 6, [length])
    with pytest.raises(ingot.Error, match="out of range"):
        run(gqa_model(data, 6), data, target)


@pytest.mark.parametrize(
    ("attributes", "more", "message"),
    [
        ({"sliding_window_cache": 1}, {}, "needs a positive 'local_window_size'"),
        ({"k_quant_type": "PER_TENSOR"}, {}, "'k_quant_type' is 'PER_TENSOR'"),
        ({"local_window_size": 0}, {}, "'local_window_size' is 0"),
        ({}, {"k_scale": real(1)}, "'k_scale'.* is not supported"),
        ({}, {"key": real(1, 1, 33)}, "multiple of the 2 heads"),
    ],
)
def test_group_query_attention_refuses(attributes, more, message):
    data = gqa_inputs(1, 6, [7]) | more
    with pytest.raises(ingot.Error, match=message):
        run(gqa_model(data, 7, **attributes), data, "ref")


def ints(*values):
    return np.array(values, np.int32)


def mask(*dims):
    return (rng.random(dims) < 0.6).astype(np.int32)


def check(op, order, data, outputs, target="ref", **attributes):
    model = one_node(op, order.split(), data, outputs, **attributes)
    assert_matches(run(model, data, target), onnxruntime_results(model, data), TOLERANCE)


SELF = {"query": real(2, 5, 16), "key": real(2, 5, 16), "value": real(2, 5, 16)}
CROSS = {"query": real(2, 3, 16), "key": real(2, 5, 16), "value": real(2, 5, 24)}
PAST = {"past_key": real(2, 2, 4, 8), "past_value": real(2, 2, 4, 8)}
MULTI_HEAD = "query key value bias mask attention_bias past_key past_value"


@pytest.mark.parametrize(
    ("data", "outputs", "attributes"),
    [
        (CROSS | {"bias": real(56)}, 1, {"scale": 0.2}),
        (CROSS | {"mask": mask(2, 5)}, 1, {"mask_filter_value": -3.0}),
        (CROSS | {"mask": mask(2, 3, 5), "attention_bias": real(1, 2, 3, 5)}, 1, {}),
        (CROSS | {"mask": ints(2, 5)}, 1, {}),
        (CROSS | {"key": real(2, 2, 5, 8), "value": real(2, 2, 5, 8), "bias": real(48)}, 1, {}),
        (SELF, 3, {"unidirectional": 1}),
        (SELF | PAST | {"mask": np.ones((2, 9), np.int32), "bias": real(48)}, 3, {"unidirectional": 1}),
        (SELF | PAST | {"attention_bias": real(2, 1, 5, 9)}, 4, {}),
        (CROSS | {"query": real(2, 1, 16)}, 1, {"unidirectional": 1}),
    ],
)
def test_multi_head_attention(data, outputs, attributes):
    check("MultiHeadAttention", MULTI_HEAD, data, outputs, num_heads=2, **attributes)


def test_multi_head_attention_with_packed_inputs(target):
    """ONNX Runtime takes these only on GPUs, so it is given them apart."""
    expected = onnxruntime_results(one_node("MultiHeadAttention", MULTI_HEAD.split(), SELF, 1, num_heads=2), SELF)
    heads = [x.reshape(2, 5, 2, 8) for x in SELF.values()]
    for data in [{"query": np.stack(heads, 3)}, {"query": SELF["query"], "key": np.stack(heads[1:], 3)}]:
        model = one_node("MultiHeadAttention", MULTI_HEAD.split(), data, 1, num_heads=2)
        assert_matches(run(model, data, target), expected, TOLERANCE)


PROJECTED = {"x": real(2, 5, 12), "weights": real(12, 48) / 3, "bias": real(48)}


@pytest.mark.parametrize(
    ("more", "outputs", "attributes"),
    [
        ({}, 1, {"qkv_hidden_sizes": [12, 12, 24], "scale": 0.3}),
        ({"mask": ints(3, 0)}, 1, {"mask_filter_value": -4.0}),
        ({"mask": ints(4, 5, 1, 3)}, 1, {}),
        ({"mask": mask(2, 5) | np.eye(2, 5, dtype=np.int32), "attention_bias": real(2, 2, 5, 5)}, 1, {}),
        ({"mask": mask(2, 5, 5) | np.eye(5, dtype=np.int32)}, 1, {"unidirectional": 1}),
        ({"past": real(2, 2, 2, 3, 8)}, 2, {"unidirectional": 1}),
    ],
)
def test_attention_with_its_projection(more, outputs, attributes):
    check("Attention", "x weights bias mask past attention_bias", PROJECTED | more, outputs, num_heads=2, **attributes)


@pytest.mark.parametrize("columns", [(), (48,)])
def test_quantized_attention(columns):
    data = {
        "x": rng.integers(0, 128, (2, 5, 12)).astype(np.uint8),
        "weights": rng.integers(-64, 64, (12, 48)).astype(np.int8),
        "bias": real(48),
        "x_scale": np.array(0.02, np.float32),
        "weight_scale": np.asarray(0.01 + 0.01 * rng.random(columns), np.float32),
        "mask": ints(3, 5),
        "x_zero": np.array(60, np.uint8),
        "weight_zero": np.asarray(rng.integers(-3, 3, columns), np.int8),
    }
    check("QAttention", " ".join(data), data, 1, num_heads=2)


@pytest.mark.parametrize(
    ("dims", "positions", "angles", "attributes"),
    [
        ((2, 3, 16), [4], 4, {}),
        ((2, 3, 16), [[1, 0, 5], [2, 2, 8]], 4, {"interleaved": 1}),
        ((2, 2, 3, 8), [[1, 0, 5], [2, 2, 8]], 4, {}),
        ((2, 3, 16), [2], 2, {"rotary_embedding_dim": 4, "num_heads": 2}),
    ],
)
def test_rotary_embedding(target, dims, positions, angles, attributes):
    data = {"x": real(*dims), "positions": np.array(positions), "cos": real(9, angles), "sin": real(9, angles)}
    check("RotaryEmbedding", " ".join(data), data, 1, target, **attributes)
