"""ONNX Runtime's ops for serving. Those that it cannot run on a CPU are compared with its ops that it can."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import ingot
from onnx_graphs import assert_matches, onnxruntime_results
from test_onnx_attention import GQA_INPUTS, TOLERANCE, assert_gqa_matches, gqa_inputs, gqa_model, one_node, real, run

rng = np.random.default_rng(0)


def untyped(model):
    for output in model.graph.output:
        output.CopyFrom(helper.make_empty_tensor_value_info(output.name))
    return model


def compiled(model, target, **options):
    return ingot.parse_onnx(model.SerializeToString()).compile(target, **options)


MOE = ["x", "router", "w1", "b1", "w2", "b2", "w3", "b3"]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.8}


def experts(inner):
    return {"w1": real(4, inner, 32) / 5, "b1": real(4, inner), "w2": real(4, 32, 64) / 8, "b2": real(4, 32)}


@pytest.mark.parametrize(
    ("tokens", "attributes"),
    [
        ((1,), {"k": 2}),
        ((2, 9), {"k": 2, "activation_type": "gelu", "normalize_routing_weights": 1}),
        ((9,), {"activation_type": "silu"}),
        ((9,), {"k": 4, "activation_type": "identity"}),
        ((9,), SWIGLU | {"k": 2}),
        ((9,), CLAMPED | {"k": 3, "normalize_routing_weights": 1}),
    ],
)
def test_a_mixture_of_experts(target, tokens, attributes):
    data = {"x": real(*tokens, 32), "router": real(np.prod(tokens), 4)}
    model = one_node("MoE", MOE, data, 1, experts(128 if "swiglu_fusion" in attributes else 64), **attributes)
    assert_matches(run(model, data, target), onnxruntime_results(model, data), TOLERANCE)


def test_each_layout_of_a_gate_gives_the_same():
    data, fused = {"x": real(9, 32), "router": real(9, 4)}, experts(128)
    expected = onnxruntime_results(one_node("MoE", MOE, data, 1, fused, k=2, **SWIGLU), data)
    apart = fused | {f"{kind}{n}": fused[f"{kind}1"][:, i::2] for kind in "wb" for i, n in enumerate("13")}
    halves = fused | {f"{kind}1": np.concatenate([apart[f"{kind}1"], apart[f"{kind}3"]], 1) for kind in "wb"}
    for weights, kind, fusion in [(apart, "swiglu", 0), (apart, "silu", 0), (halves, "swiglu", 2)]:
        model = one_node("MoE", MOE, data, 1, weights, k=2, activation_type=kind, swiglu_fusion=fusion)
        assert_matches(run(model, data, "ref"), expected, TOLERANCE)


def test_the_sparse_mixer_weighs_as_in_phi(target):
    torch = pytest.importorskip("torch")
    sparsemixer = pytest.importorskip("transformers.models.phimoe.modeling_phimoe").sparsemixer
    data, layers = {"x": real(40, 32), "router": real(40, 4) / 40 + np.sign(real(40, 1))}, experts(64)
    weights, chosen = (it.numpy() for it in sparsemixer(torch.from_numpy(data["router"]), 0.01, False))
    inner = np.maximum(np.einsum("ti,tkoi->tko", data["x"], layers["w1"][chosen]) + layers["b1"][chosen], 0)
    each = np.einsum("tki,tkoi->tko", inner, layers["w2"][chosen]) + layers["b2"][chosen]
    model = one_node("MoE", MOE, data, 1, layers, k=2, use_sparse_mixer=1)
    assert_matches(run(model, data, target), [(each * weights[..., None]).sum(1)], TOLERANCE)


QMOE = ["x", "router", "w1", "s1", "b1", "w2", "s2", "b2", "w3", "s3", "b3", "z1", "z2", "z3", "shares"]


@pytest.mark.parametrize(
    ("target", "bits", "block", "more", "normalizes"),
    [
        ("cpu", 4, 0, "", 0),
        ("cpu", 8, 0, "zeros", 1),
        ("cpu", 4, 16, "zeros", 1),
        ("cpu", 2, 16, "shares", 1),
        ("ref", 4, 0, "zeros shares", 0),
        ("sim:sm_80", 4, 16, "", 1),
    ],
)
def test_quantized_experts(target, bits, block, more, normalizes):
    data = {"x": real(9, 32), "router": real(9, 4)} | ({"shares": abs(real(9, 4))} if "shares" in more else {})
    constants = {"b1": real(4, 128), "b2": real(4, 32)}
    for n, rows, depth in [(1, 128, 32), (2, 32, 64)]:
        grid = (4, rows, depth // block) if block else (4, rows)
        constants[f"w{n}"] = rng.integers(0, 256, (4, rows, depth * bits // 8), np.uint8)
        constants[f"s{n}"] = (1 + rng.random(grid, np.float32)) / 2**bits / 4
        if "zeros" in more:
            constants[f"z{n}"] = rng.integers(0, 256, (*grid[:-1], -(-grid[-1] * bits // 8)), np.uint8)
    attributes = CLAMPED | {"k": 2, "expert_weight_bits": bits, "normalize_routing_weights": normalizes}
    model = one_node("QMoE", QMOE, data, 1, constants, **attributes, **({"block_size": block} if block else {}))
    exe = compiled(model, target)
    assert_matches(exe.run(data), onnxruntime_results(model, data), TOLERANCE)
    assert all(it.family == "contract" for it in exe.kernels if "extract_bits" in it.ops and "zeros" not in more)


@pytest.mark.parametrize("target", ["ref", "cpu", "sim:sm_80"])
@pytest.mark.parametrize(("bits", "kind", "tokens", "lengths"), [(8, "TENSOR", 1, [7, 4]), (4, "CHANNEL", 3, [3, 2])])
def test_a_quantized_cache(target, bits, kind, tokens, lengths):
    data = gqa_inputs(tokens, 9, lengths)
    for name, scale in [("past_key", "k_scale"), ("past_value", "v_scale")]:
        data[name] = rng.integers(0, 256, (2, 2, 9, 2 * bits), np.uint8).view(np.int8 if bits == 8 else np.uint8)
        data[scale] = (3 + rng.random([1] if kind == "TENSOR" else [1, 2, 1, 16], np.float32)) / 2**bits
    kinds = {"k_quant_type": f"PER_{kind}", "v_quant_type": f"PER_{kind}", "kv_cache_bit_width": bits}
    model = untyped(gqa_model(data, max(lengths), **kinds))
    expected = onnxruntime_results(model, data)
    exe = compiled(model, target, tie={"y1": "past_key", "y2": "past_value"})
    assert_gqa_matches(exe.run(data), expected, lengths, [min(tokens, it) for it in lengths])
    assert all(
        f"{'extract_bits' if bits == 4 else 'convert'}" in it.ops for it in exe.kernels if it.family == "attention"
    )


@pytest.mark.parametrize("tokens", [1, 3])
def test_a_layer_that_shares_anothers_cache(target, tokens):
    data = gqa_inputs(tokens, 6, [6]) | {"key": real(1, 0, 32), "value": real(1, 0, 32)}
    data |= {"cos": real(9, 8), "sin": real(9, 8)}
    model = gqa_model(data, 6, do_rotary=1)
    assert_matches(run(model, data, target), onnxruntime_results(model, data), TOLERANCE)


@pytest.mark.parametrize(
    ("capacity", "tokens", "lengths"), [(4, 1, [3, 4, 5, 19]), (6, 1, [6, 7, 9, 10]), (6, 9, [9]), (5, 7, [15])]
)
def test_a_cache_of_the_windows_size(target, capacity, tokens, lengths):
    data = gqa_inputs(tokens, capacity, lengths) | {"cos": real(20, 8), "sin": real(20, 8)}
    data["bias"] = real(1, 4, tokens, max(lengths))
    model = gqa_model(data, max(lengths), do_rotary=1, sliding_window_cache=1, local_window_size=4)
    kept = [length + (capacity - 3) * min((capacity - length) // (capacity - 3), 0) for length in lengths]
    assert_gqa_matches(run(model, data, target), onnxruntime_results(model, data), kept, [tokens] * len(lengths))


def windowed(data, capacity, lengths):
    """`data`, whose caches have a row for each position, with the rows that a cache of that capacity still holds."""
    step = capacity - 3
    evicted = [-(-max(length - capacity, 0) // step) * step for length in lengths]
    return data | {
        name: np.stack([entry[:, first : first + capacity] for entry, first in zip(data[name], evicted, strict=True)])
        for name in ["past_key", "past_value"]
    }


@pytest.mark.parametrize("shown", [1, 2])
@pytest.mark.parametrize(("capacity", "tokens", "lengths"), [(4, 1, [3, 5, 19]), (6, 1, [7, 10]), (5, 7, [15])])
def test_the_scores_of_a_windowed_cache_are_those_of_a_whole_one(target, capacity, tokens, lengths, shown):
    data, settings = gqa_inputs(tokens, 30, lengths), {"local_window_size": 4, "qk_output": shown}
    expected = onnxruntime_results(gqa_model(data, max(lengths), 4, **settings), data)
    data = windowed(data, capacity, [length - tokens for length in lengths])
    results = run(gqa_model(data, max(lengths), 4, sliding_window_cache=1, **settings), data, target)
    assert_matches(results[::3], expected[::3], TOLERANCE)


@pytest.mark.parametrize(
    ("capacity", "tokens", "lengths"), [(4, 1, [3, 5, 19]), (6, 1, [7, 9]), (6, 3, [9]), (6, 5, [5])]
)
def test_a_layer_that_shares_a_windowed_cache(target, capacity, tokens, lengths):
    none = real(len(lengths), 0, 32)
    data = gqa_inputs(tokens, 30, lengths) | {"key": none, "value": none, "cos": real(30, 8), "sin": real(30, 8)}
    settings = {"local_window_size": 4, "do_rotary": 1}
    expected = onnxruntime_results(gqa_model(data, max(lengths), **settings), data)[0]
    data = windowed(data, capacity, lengths)
    results = run(gqa_model(data, max(lengths), sliding_window_cache=1, **settings), data, target)
    assert_matches(results, [expected, data["past_key"], data["past_value"]], TOLERANCE)


def test_a_shared_cache_must_still_hold_each_querys_window(target):
    data = gqa_inputs(2, 4, [9]) | {"key": real(1, 0, 32), "value": real(1, 0, 32)}
    with pytest.raises(ingot.Error, match="out of range"):
        run(gqa_model(data, 9, sliding_window_cache=1, local_window_size=4), data, target)


MULTI_HEAD = ["q", "k", "v", "bias", "mask", "scores", "past_k", "past_v", "filled", "beams"]


@pytest.mark.parametrize(
    ("tokens", "more", "attributes"),
    [
        (1, {"beams": rng.integers(0, 2, (2, 2, 8), np.int32)}, {}),
        (1, {"mask": np.int32(rng.random((4, 4)) < 0.7) | np.eye(4, dtype=np.int32)}, {}),
        (2, {"scores": real(1, 2, 2, 5)}, {"unidirectional": 1}),
    ],
)
def test_multi_head_attention_with_a_cache_of_a_fixed_length(target, tokens, more, attributes):
    data = {name: real(4, tokens, 16) for name in "qkv"} | more
    data |= {"past_k": real(4, 2, 8, 8), "past_v": real(4, 2, 8, 8), "filled": np.int32([3])}
    model = one_node("MultiHeadAttention", MULTI_HEAD, data, 3, num_heads=2, **attributes)
    results = run(model, data, target)
    # The same with a past that holds only what each beam reads.
    plain = {name: x for name, x in data.items() if name not in ("filled", "beams")}
    source = np.arange(4)[:, None] // 2 * 2 + more["beams"].reshape(4, 8) if "beams" in more else np.c_[:4]
    for name, result, new in zip(["past_k", "past_v"], results[1:], "kv", strict=True):
        plain[name] = data[name][source, :, np.arange(8)].swapaxes(1, 2)[:, :, :3].copy()
        expected = data[name].copy()
        expected[:, :, 3 : 3 + tokens] = data[new].reshape(4, tokens, 2, 8).swapaxes(1, 2)
        np.testing.assert_array_equal(result, expected)
    growing = one_node("MultiHeadAttention", MULTI_HEAD, plain, 3, num_heads=2, **attributes)
    assert_matches(results[:1], onnxruntime_results(growing, plain)[:1], TOLERANCE)


@pytest.mark.parametrize("tokens", [1, 2])
def test_the_scores_beside_a_cache_of_a_fixed_length_end_with_its_rows_in_use(target, tokens):
    data = {name: real(2, tokens, 16) for name in "qkv"} | {"scores": real(1, 2, tokens, 3 + tokens)}
    caches = {name: real(2, 2, 8, 8) for name in ["past_k", "past_v"]}
    fixed = data | caches | {"filled": np.int32([3])}
    plain = data | {name: x[:, :, :3].copy() for name, x in caches.items()}
    results = run(one_node("MultiHeadAttention", MULTI_HEAD, fixed, 4, num_heads=2), fixed, target)
    expected = onnxruntime_results(one_node("MultiHeadAttention", MULTI_HEAD, plain, 4, num_heads=2), plain)
    assert_matches(results[::3], expected[::3], TOLERANCE)
    fixed["beams"] = np.zeros((2, 1, 8), np.int32)
    model = one_node("MultiHeadAttention", MULTI_HEAD, fixed, 4, num_heads=2)
    assert_matches(run(model, fixed, target), onnxruntime_results(model, fixed), TOLERANCE)


def test_a_mask_of_lengths_and_offsets():
    data = {name: real(2, 3, 16) for name in "qkv"} | {"mask": np.int32([2, 3, 0, 3, 6, 0, 3, 6])}
    model = one_node("MultiHeadAttention", MULTI_HEAD, data, 1, num_heads=2)
    assert_matches(run(model, data, "cpu"), onnxruntime_results(model, data), TOLERANCE)


@pytest.mark.parametrize("form", ["projected", "apart", "stacked"])
def test_packed_attention_is_that_of_each_sequence(target, form):
    lengths, padded, scores = np.int32([2, 0, 5, 1]), real(4, 5, 12), real(4, 2, 5, 5)
    given = {"x": padded, "counts": lengths}
    packed, places, offsets, longest = run(untyped(one_node("RemovePadding", list(given), given, 4)), given, target)
    assert (offsets.tolist(), longest.tolist()) == ([0, 2, 2, 7, 8], [5])
    assert places.ravel()[:10].tolist() == [0, 1, 10, 11, 12, 13, 14, 15, 2, 3]

    weights, bias = real(12, 48) / 3, real(48)
    q, k, v = np.split(packed @ weights, 3, 1)
    op, data = {
        "projected": ("PackedAttention", {"x": packed, "weights": weights}),
        "apart": ("PackedMultiHeadAttention", {"q": q, "k": k, "v": v}),
        "stacked": ("PackedMultiHeadAttention", {"q": np.stack([it.reshape(8, 2, 8) for it in (q, k, v)], 2)}),
    }[form]
    order = [*(data if form == "projected" else "qkv"), "bias", "places", "offsets", "scores"]
    data |= {"bias": bias, "places": places, "offsets": offsets, "scores": scores}
    given = {"y": run(one_node(op, order, data, 1, num_heads=2), data, target)[0], "places": places}
    [y] = run(one_node("RestorePadding", list(given), given, 1), given, target)

    data = {"x": padded, "weights": weights, "bias": bias, "mask": lengths, "scores": scores}
    model = one_node("Attention", ["x", "weights", "bias", "mask", "past", "scores"], data, 1, num_heads=2)
    is_token = np.arange(5)[:, None] < lengths[:, None, None]
    assert_matches([y], [onnxruntime_results(model, data)[0] * is_token], TOLERANCE)


PAGED = ["query", "key", "value", "keys", "values", "offsets", "past", "table", "cos", "sin", "slots", "sink"]
PAGED += ["q_norm", "k_norm", "k_scale", "v_scale"]
WINDOWED = {"local_window_size": 3, "softcap": 2.0, "rotary_interleaved": 1}
TIES = {"y1": "keys", "y2": "values"}


def paged_call():
    """A token, a prompt, an idle sequence and a chunk. What they have not written is NaN."""
    data = {"query": real(10, 64), "key": real(10, 32), "value": real(10, 32), "cos": real(16, 8), "sin": real(16, 8)}
    data |= {"offsets": np.int32([0, 1, 7, 7, 10]), "past": np.int32([9, 0, 2, 3])}
    data["table"] = np.int32([[5, 2, 8], [1, 7, -1], [3, -1, -1], [6, 4, 99]])
    for name in ("keys", "values"):
        data[name] = np.full((9, 4, 2, 16), np.nan, np.float32)
        for pages, length in zip(data["table"], data["past"], strict=True):
            data[name][pages[np.arange(length) // 4], np.arange(length) % 4] = real(length, 2, 16)
    return data


def paged_model(data, **attributes):
    return untyped(one_node("PagedAttention", PAGED, data, 3, num_heads=4, kv_num_heads=2, do_rotary=1, **attributes))


def each_alone(data, **attributes):
    """The three outputs, by one GroupQueryAttention for each sequence."""
    results = [[], data["keys"].copy(), data["values"].copy()]
    for i in (0, 1, 3):
        tokens, past = slice(*data["offsets"][i : i + 2]), data["past"][i]
        rows = np.arange(past + tokens.stop - tokens.start)
        places = data["table"][i, rows // 4], rows % 4
        own = {name: data[name][None, tokens] for name in ("query", "key", "value")}
        own |= {name: data[name] for name in GQA_INPUTS[7:] if name in data} | {"seqlens_k": np.int32(rows[-1:])}
        own |= {f"past_{name}": data[f"{name}s"][places][:past].swapaxes(0, 1)[None] for name in ("key", "value")}
        y, *caches = onnxruntime_results(untyped(gqa_model(own, len(rows), do_rotary=1, **attributes)), own)
        results[0].append(y[0])
        for pool, cache in zip(results[1:], caches, strict=True):
            pool[places] = cache[0].swapaxes(0, 1)
    return [np.concatenate(results[0]), *results[1:]]


@pytest.mark.parametrize(
    ("target", "attributes"),
    [("ref", {}), ("cpu", {}), ("cpu", WINDOWED), ("sim:sm_90a", {}), ("sim:gfx942", WINDOWED)],
)
def test_paged_attention(target, attributes):
    data = paged_call() | ({"sink": real(4)} if attributes else {})
    expected = each_alone(data, **attributes)
    if attributes:
        data["table"][0, 0] = -1
    exe = compiled(paged_model(data, **attributes), target, tie=TIES)
    assert_matches(exe.run(data), expected, TOLERANCE)
    if target != "ref":
        assert sum(it.ops == ["scatter_in_place"] for it in exe.kernels) == 2
        assert [it.ops.count("gather") >= 2 for it in exe.kernels if it.family == "attention"] == [True]


@pytest.mark.parametrize(("machine", "attributes"), [("sim:sm_90a", {}), ("sim:sm_80", {"local_window_size": 300})])
def test_long_sequences_in_pages_of_half(machine, attributes):
    """The single tokens go in pieces, and the prompt has their keys beside its own."""
    past, lengths = np.int32([601, 0, 290, 150]), [1, 140, 2, 1]
    data = {"query": real(144, 64), "key": real(144, 32), "value": real(144, 32), "sink": real(4)}
    data |= {"cos": real(640, 8) / 2, "sin": real(640, 8) / 2}
    table = rng.permutation(160).astype(np.int32).reshape(4, 40)
    for name in ("keys", "values"):
        data[name] = np.full((160, 16, 2, 16), np.nan, np.float32)
        for pages, length in zip(table, past, strict=True):
            data[name][pages[np.arange(length) // 16], np.arange(length) % 16] = real(length, 2, 16)
    table[np.arange(40) * 16 >= (past + lengths)[:, None]] = -1
    data = {name: it.astype(np.float16) for name, it in data.items()}
    data |= {"offsets": np.cumsum([0, *lengths], dtype=np.int32), "past": past, "table": table}
    model = paged_model(data, **attributes)
    exe = compiled(model, machine)
    assert sum(it.family == "attention" for it in exe.kernels) == 2
    np.testing.assert_allclose(np.asarray(exe.run(data)[0]), run(model, data, "ref")[0], atol=4e-3)


def test_pages_of_codes():
    data = paged_call() | {"k_scale": np.float32([0.03]), "v_scale": np.float32([0.02])}
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    data |= {name: rng.integers(-128, 128, (9, 4, 2, 16), np.int8) for name in ("keys", "values")}
    expected = each_alone(data, kv_cache_bit_width=8, **kinds)
    assert_matches(compiled(paged_model(data, **kinds), "cpu", tie=TIES).run(data), expected, TOLERANCE)

    data |= {name: (data[name] / 4).astype(ml_dtypes.float8_e4m3fn) for name in ("keys", "values")}
    values = run(paged_model(data, **kinds), data, "cpu")[2]
    np.testing.assert_array_equal(values[8, 1].ravel(), (data["value"][0] / data["v_scale"]).astype(values.dtype))


def test_one_latent_cache_for_keys_and_values():
    data = paged_call() | {"query": real(10, 4 * 576), "key": real(10, 576), "keys": real(9, 4, 1, 576)}
    data = {name: x for name, x in data.items() if name not in ("value", "values")}
    settings = {"num_heads": 4, "kv_num_heads": 1, "scale": 0.05, "do_rotary": 1, "rotary_offset": 512}
    apart = data | {"value": data["key"], "values": data["keys"]}
    y, keys, _ = run(one_node("PagedAttention", PAGED, apart, 3, **settings), apart, "ref")
    np.testing.assert_array_equal(keys[8, 1, 0, :512], data["key"][0, :512])
    model = one_node("PagedAttention", PAGED, data, 2, kv_cache_layout="LATENT", v_head_size=512, **settings)
    exe = compiled(model, "cpu", tie={"y1": "keys"})
    assert exe.slow_paths == []
    assert_matches(exe.run(data), [y.reshape(10, 4, 576)[..., :512].reshape(10, -1), keys], TOLERANCE)


def test_slots_that_are_given_or_skipped():
    data = paged_call()
    expected = each_alone(data)
    slots = np.int32([33, 4, 5, 6, 7, 28, 29, 27, 16, 17])
    exe = compiled(paged_model(data | {"slots": slots}), "cpu", tie=TIES)
    for skipped in (np.arange(10) % 3 == 0, np.ones(10, bool)):
        for name, full in zip(("keys", "values"), expected[1:], strict=True):
            data[name] = full.copy()
            data[name].reshape(36, -1)[slots[~skipped]] = 0
        unused = {name: np.where(skipped[:, None], 7, data[name]) for name in ("key", "value")}
        assert_matches(exe.run(data | unused | {"slots": np.where(skipped, -1, slots)}), expected, TOLERANCE)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_a_bad_page_is_an_error_and_touches_no_other_sequence(target):
    good = paged_call()
    exe = compiled(paged_model(good), target, tie=TIES)
    others = [0, 1, 3, 4, 6, 7]
    expected = each_alone(good)[2][others]
    for name, place, value in [
        ("table", (0, 2), 9),
        ("table", (0, 2), -1),
        ("table", (0, 0), -1),
        ("past", 0, 12),
        ("past", 0, -1),
    ]:
        data = {key: x.copy() for key, x in good.items()}
        data[name][place] = value
        with pytest.raises(ingot.Error, match="out of range"):
            exe.run(data)
        np.testing.assert_array_equal(data["values"][others], expected)
