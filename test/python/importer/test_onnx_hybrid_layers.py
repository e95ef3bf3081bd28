"""ONNX Runtime's ops for models that mix attention with recurrent layers, against its CPU kernels where it has them."""

import numpy as np
import pytest

import ingot
from contrib_nodes import SIM, assert_like_onnxruntime, compiled, contrib_model, real, rng, sigmoid
from onnx_graphs import assert_matches, onnxruntime_results

LINEAR = "q k v state decay beta"
DELTA = "q k v offsets decay beta state a_log dt_bias"
CONV = "x w bias state"


def linear_inputs(tokens, queries=2, keys=2, values=2, rule="gated_delta", decays=1):
    data = {"q": real(2, tokens, queries * 8), "k": real(2, tokens, keys * 8) / 4, "v": real(2, tokens, values * 6)}
    data["state"] = real(2, values, 8, 6)
    if "gated" in rule:
        data["decay"] = -abs(real(2, tokens, values * decays)) / 4
    if "delta" in rule:
        data["beta"] = sigmoid(real(2, tokens, values))
    return data, {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule}


@pytest.mark.parametrize(
    ("target", "tokens", "heads", "rule", "decays"),
    [
        ("cpu", 20, (2, 2, 4), "gated_delta", 1),
        ("cpu", 1, (4, 1, 2), "gated", 8),
        ("ref", 3, (2, 4, 4), "delta", 1),
        ("ref", 3, (1, 2, 4), "linear", 1),
        (SIM, 3, (2, 1, 4), "gated_delta", 1),
    ],
)
def test_linear_attention(target, tokens, heads, rule, decays):
    data, attributes = linear_inputs(tokens, *heads, rule, decays)
    assert_like_onnxruntime(contrib_model("LinearAttention", LINEAR, data, outputs=2, **attributes), data, target)


def check_window(op, order, draw, axis, target, lengths, window=3):
    """Each slot must hold the state that ONNX Runtime gives, with no window, for the tokens up to the slot's."""
    exe = None
    for tokens in lengths:
        data, attributes = draw(tokens)
        timed = [name for name in data if name not in ("state", "w", "bias")]

        def after(count, data=data, attributes=attributes, timed=timed):
            part = data | {name: data[name].take(range(count), axis) for name in timed}
            return onnxruntime_results(contrib_model(op, order, part, outputs=2, **attributes), part)

        counts = range(tokens - window + 1, tokens + 1)
        states = np.stack([after(count)[1] if count > 0 else np.zeros_like(data["state"]) for count in counts])
        given = data | {"state": np.stack([np.full_like(data["state"], np.nan)] * (window - 1) + [data["state"]])}
        dims = {name: [*data[name].shape[:axis], "tokens", *data[name].shape[axis + 1 :]] for name in timed}
        model = contrib_model(op, order, given, outputs=2, dims=dims, state_window=window, **attributes)
        exe = exe or compiled(model, target)
        assert_matches(exe.run(given), [after(tokens)[0], states], 1e-5)


@pytest.mark.parametrize("target", ["cpu", pytest.param(SIM, marks=pytest.mark.slow)])
def test_linear_attention_keeps_a_window_of_states(target):
    check_window("LinearAttention", LINEAR, linear_inputs, 1, target, [1, 3, 5, 22])


@pytest.mark.parametrize("tokens", [1, 3])
def test_a_window_that_holds_all_tokens_of_a_fixed_length(tokens):
    data, attributes = linear_inputs(tokens)
    del data["state"]
    expected = onnxruntime_results(contrib_model("LinearAttention", LINEAR, data, outputs=2, **attributes), data)
    y, states = compiled(contrib_model("LinearAttention", LINEAR, data, outputs=2, state_window=3, **attributes)).run(
        data
    )
    assert_matches([y, states[-1]], expected, 1e-5)
    assert not states[: 3 - tokens].any()


def delta_inputs(tokens, batch, per_key=False, dtype=np.float32):
    data = {name: real(*tokens, 2, 8, dtype=dtype) / 4 for name in "qk"} | {"v": real(*tokens, 4, 6, dtype=dtype)}
    data["decay"] = -abs(real(*tokens, 4, *([8] if per_key else [])))
    return data | {"beta": sigmoid(real(*tokens, 4)), "state": real(batch, 4, 6, 8)}


QWEN = {"gate_activation": "qwen", "beta_activation": "sigmoid", "qk_l2_norm": 1}


@pytest.mark.parametrize(
    ("target", "tokens", "bias", "dtype", "attributes"),
    [
        ("cpu", (2, 18), (4,), np.float16, QWEN),
        ("cpu", (6,), (4, 8), np.float32, {"gate_activation": "kda", "gate_lower_bound": -2.0, "scale": 0.5}),
        ("ref", (2, 3), (32,), np.float32, {"gate_activation": "softplus"}),
        ("ref", (2, 3), None, np.float32, {"update_rule": "gated"}),
        ("ref", (2, 3), None, np.float32, {"update_rule": "delta"}),
        (SIM, (2, 1), (4,), np.float32, QWEN),
    ],
)
def test_gated_delta_net(target, tokens, bias, dtype, attributes):
    data = delta_inputs(tokens, 2, bias not in (None, (4,)), dtype)
    data.pop({"gated": "beta", "delta": "decay"}.get(attributes.get("update_rule")), None)
    constants = {"a_log": real(4), "dt_bias": real(*bias)} if bias else {}
    model = contrib_model("GatedDeltaNet", DELTA, data, constants, 2, **attributes)
    assert_like_onnxruntime(model, data, target, 2e-3 if dtype == np.float16 else 1e-5)


@pytest.mark.parametrize("tokens", [(6,), (2, 3)])
def test_gated_delta_net_of_one_packed_input(tokens):
    data = delta_inputs(tokens, 2)
    data["q"] = np.concatenate([data.pop(name).reshape(*tokens, -1) for name in "qkv"], -1)
    assert_like_onnxruntime(contrib_model("GatedDeltaNet", DELTA, data, outputs=2), data, "ref")


def test_gated_delta_net_normalizes_tiny_queries_as_onnxruntime_does():
    data = delta_inputs((2, 3), 2)
    data["q"] *= 1e-6
    del data["state"]
    assert_like_onnxruntime(contrib_model("GatedDeltaNet", DELTA, data, outputs=2, qk_l2_norm=1), data, "ref")


@pytest.mark.parametrize("target", ["cpu", pytest.param(SIM, marks=pytest.mark.slow)])
def test_gated_delta_net_on_ragged_batches(target):
    constants, exe = {"a_log": real(4), "dt_bias": real(4)}, None
    for lengths in [1, 19, 2], [1, 1], [3, 0, 2]:
        data = delta_inputs((sum(lengths),), len(lengths)) | {"offsets": np.cumsum([0, *lengths], dtype=np.int32)}
        dims = {name: [{"state": "batch", "offsets": "ends"}.get(name, "n"), *x.shape[1:]] for name, x in data.items()}
        model = contrib_model("GatedDeltaNet", DELTA, data, constants, 2, dims, **QWEN)
        exe = exe or compiled(model, target)
        assert_matches(exe.run(data), onnxruntime_results(model, data), 1e-5)
    for offsets in [0, 4, 3, 5], [0, 3, 3, 6], [0, 1, 2, 4], [1, 2, 3, 5]:
        with pytest.raises(ingot.Error, match="out of range"):
            exe.run(data | {"offsets": np.int32(offsets)})


@pytest.mark.parametrize(
    ("target", "x", "state", "attributes"),
    [
        ("cpu", (2, 6, 5), (2, 6, 2), {"activation": "silu", "ndim": 1, "state_window": 0}),
        ("ref", (2, 6, 1), None, {"dilation": 2}),
        (SIM, (2, 5, 2, 3), (2, 4, 2, 3), {"channels_last": 1, "dilation": 2}),
    ],
)
def test_causal_convolution(target, x, state, attributes):
    data = {"x": real(*x)} | ({"state": real(*state)} if state else {})
    model = contrib_model("CausalConvWithState", CONV, data, {"w": real(6, 1, 3), "bias": real(6)}, 2, **attributes)
    assert_like_onnxruntime(model, data, target)


@pytest.mark.parametrize(("target", "channels_last"), [("cpu", 0), (SIM, 1)])
def test_causal_convolution_keeps_a_window_of_states(target, channels_last):
    def draw(tokens):
        data = {"x": real(2, 6, tokens), "state": real(2, 6, 3)}
        data = {name: x.swapaxes(1, 2).copy() if channels_last else x for name, x in data.items()}
        return data | {"w": real(6, 1, 4)}, {"channels_last": channels_last}

    check_window("CausalConvWithState", CONV, draw, 2 - channels_last, target, [1, 3, 7])


@pytest.mark.parametrize(("target", "dilation"), [("cpu", 1), (SIM, 2)])
def test_causal_convolution_on_a_ragged_batch(target, dilation):
    data = {"x": real(10, 6), "offsets": np.int32([0, 1, 8, 10]), "state": real(3, 6, 3 * dilation)}
    constants, attributes = {"w": real(6, 1, 4), "bias": real(6)}, {"activation": "silu", "dilation": dilation}
    model = contrib_model("VarlenCausalConvWithState", "x w offsets bias state", data, constants, 2, **attributes)
    assert_like_onnxruntime(model, data, target)


def rotary_model(x, **attributes):
    data = {"x": real(*x), "at": rng.integers(0, 9, (3, 2, 5))}
    tables = {name: real(9, sum(attributes["mrope_section"])) for name in ("cos", "sin")}
    return contrib_model("MRotaryEmbedding", "x at cos sin", data, tables, **attributes), data


@pytest.mark.parametrize(
    ("target", "x", "attributes"),
    [
        ("cpu", (2, 5, 48), {"mrope_section": [2, 3, 3], "num_heads": 3}),
        ("cpu", (2, 3, 5, 16), {"mrope_section": [5, 2, 1], "mrope_layout": 1, "interleaved": 1, "scale": 0.5}),
        ("ref", (2, 5, 48), {"mrope_section": [0, 8, 0], "num_heads": 3, "is_packed_batching": 1}),
        (SIM, (2, 5, 48), {"mrope_section": [1, 2, 2], "mrope_layout": 1, "num_heads": 3, "rotary_embedding_dim": 10}),
    ],
)
def test_rotation_by_three_positions(target, x, attributes):
    assert_like_onnxruntime(*rotary_model(x, **attributes), target)


@pytest.mark.parametrize("position", [-1, 9])
def test_a_position_outside_the_tables_is_an_error(position):
    model, data = rotary_model((2, 5, 48), mrope_section=[2, 3, 3], num_heads=3)
    data["at"][1, 0, 0] = position
    with pytest.raises(ingot.Error, match="out of range"):
        compiled(model).run(data)


@pytest.mark.parametrize(("target", "dtype", "tolerance"), [("cpu", np.float32, 2e-6), (SIM, np.float16, 2e-3)])
def test_gates(target, dtype, tolerance):
    x, y, heads = real(2, 3, 12, dtype=dtype), real(2, 3, 12, dtype=dtype), {"bias": 30 * real(12), "rate": real(12)}
    for op, order, constants, outputs, attributes in [
        ("GatedRMSNorm", "x scale y", {"scale": real(4, dtype=dtype)}, 1, {}),
        ("GatedRMSNorm", "x scale y", {"scale": real(12, dtype=dtype)}, 1, {"activation": "sigmoid", "epsilon": 0.1}),
        ("LinearAttentionGate", "x bias rate y", heads, 2, {}),
        ("GatedAdd", "x y gate", {"gate": real(2, 3, 1, dtype=dtype)}, 1, {}),
    ]:
        model = contrib_model(op, order, {"x": x, "y": y}, constants, outputs, **attributes)
        assert_like_onnxruntime(model, {"x": x, "y": y}, target, tolerance)


def test_a_gate_that_is_projected():
    data = {"x": real(3, 8), "y": real(3, 8), "gate": real(3, 5), "w": real(5, 1)}
    expected = data["x"] + data["y"] * sigmoid(data["gate"] @ data["w"])
    assert_matches(compiled(contrib_model("GatedAdd", "x y gate w", data)).run(data), [expected])


@pytest.mark.parametrize(("target", "is_joined", "limit"), [("cpu", False, 0.0), ("cpu", True, 0.7), (SIM, True, -1.0)])
def test_swiglu(target, is_joined, limit):
    gate, up = real(3, 8), real(3, 8)
    data = {"gate": np.hstack([gate, up])} if is_joined else {"gate": gate, "up": up}
    model = contrib_model("SwiGLU", "gate up", data, limit=limit, activation_alpha=1.7, activation_beta=1.0)
    if limit > 0:
        gate, up = np.minimum(gate, limit), np.clip(up, -limit, limit)
    assert_matches(compiled(model, target).run(data), [gate * sigmoid(1.7 * gate) * (up + 1)])


def test_swiglu_rounds_its_activation_on_request():
    data = {"gate": real(4, 64, dtype=np.float16), "up": real(4, 64, dtype=np.float16)}
    gate = data["gate"].astype(np.float64)
    [actual] = compiled(contrib_model("SwiGLU", "gate up", data, round_activation=1)).run(data)
    assert np.mean(actual == (gate * sigmoid(gate)).astype(np.float16) * data["up"]) > 0.98


@pytest.mark.parametrize(
    "attribute",
    ["ndim", "state_channels_last", "state_update_capacity", "state_length", "input_channel_offset", "input_channels"],
)
def test_what_a_causal_convolution_refuses(attribute):
    data = {"x": real(1, 4, 4), "w": real(4, 1, 3)}
    with pytest.raises(ingot.Error, match=f"'{attribute}' is 2"):
        compiled(contrib_model("CausalConvWithState", CONV, data, outputs=2, **{attribute: 2}))


@pytest.mark.parametrize(
    ("more", "attributes", "message"),
    [
        ({}, {"state_update_capacity": 2}, "'state_update_capacity' is 2"),
        ({}, {"update_rule": "gated"}, "no beta"),
        ({"a_log": real(4)}, {}, "input 7"),
        ({"v": real(2, 3, 3, 6)}, {}, "3 value heads"),
        ({"offsets": np.int32([0, 3, 6])}, {}, "one axis"),
    ],
)
def test_what_gated_delta_net_refuses(more, attributes, message):
    with pytest.raises(ingot.Error, match=message):
        compiled(contrib_model("GatedDeltaNet", DELTA, delta_inputs((2, 3), 2) | more, outputs=2, **attributes))
