"""LinearAttention in chunks, against its recurrence in float64."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ingot

HEADS, DEPTH, WIDTH = 2, 8, 12


def model(rule, tokens="tokens", readers=1, per_key=False):
    sizes = {"q": HEADS * readers * DEPTH, "k": HEADS * DEPTH, "v": HEADS * WIDTH}
    shapes = {name: [2, tokens, size] for name, size in sizes.items()} | {"state": [2, HEADS, DEPTH, WIDTH]}
    shapes["decay" if "gated" in rule else ""] = [2, tokens, HEADS * (DEPTH if per_key else 1)]
    names = list(shapes) + (["beta"] if "delta" in rule else [])
    shapes["beta"] = [2, tokens, 1 if per_key else HEADS]
    node = helper.make_node(
        "LinearAttention", names, ["y", "last"], update_rule=rule, q_num_heads=HEADS * readers, kv_num_heads=HEADS
    )
    inputs = [helper.make_tensor_value_info(it, TensorProto.FLOAT, shapes[it]) for it in names if it]
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info(it) for it in node.output])
    opset = helper.make_opsetid("", onnx.defs.get_schema("LinearAttention").since_version)
    return ingot.parse_onnx(helper.make_model(graph, opset_imports=[opset]).SerializeToString())


def draw(exe, tokens):
    rng = np.random.default_rng(tokens)
    x = {it.name: rng.standard_normal([tokens if d == "tokens" else d for d in it.dims], "f") for it in exe.inputs}
    keys = x["k"].reshape(2, tokens, HEADS, DEPTH)
    keys /= np.linalg.norm(keys, axis=-1, keepdims=True)
    shaped = {"decay": lambda it: -0.2 * np.abs(it), "beta": lambda it: 1 / (1 + np.exp(it))}
    return {name: shaped.get(name, np.asarray)(it) for name, it in x.items()}


def recurrence(x):
    state, results = x["state"].astype(np.float64), []
    for t in range(x["k"].shape[1]):
        key, update = x["k"][:, t].reshape(2, HEADS, DEPTH, 1), x["v"][:, t].reshape(2, HEADS, 1, WIDTH)
        if "decay" in x:
            state = state * np.exp(x["decay"][:, t].reshape(2, HEADS, -1, 1).astype(np.float64))
        if "beta" in x:
            update = x["beta"][:, t, :, None, None] * (update - (state * key).sum(2, keepdims=True))
        state = state + key * update
        results.append((x["q"][:, t].reshape(2, HEADS, -1, DEPTH) @ state).reshape(2, -1) / DEPTH**0.5)
    return np.stack(results, 1), state


def check(exe, x):
    for actual, expected in zip(exe.run(x), recurrence(x), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize(
    ("rule", "readers", "per_key"),
    [
        ("linear", 2, False),
        ("gated", 1, True),
        ("delta", 1, False),
        ("gated_delta", 2, False),
        ("gated_delta", 1, True),
    ],
)
def test_one_compile_serves_every_length(rule, readers, per_key, target):
    exe = model(rule, readers=readers, per_key=per_key).compile(target)
    for tokens in 1, 5, 16, 64, 150:
        check(exe, draw(exe, tokens))


@pytest.mark.parametrize("machine", ["cpu", "sim:sm_90a"])
@pytest.mark.parametrize("tokens", [1, 70])
def test_a_fixed_length(machine, tokens):
    exe = model("gated_delta", tokens).compile(machine)
    check(exe, draw(exe, tokens))
    assert any("each iteration" in it.reason for it in exe.slow_paths) == (tokens > 1 and machine != "cpu")


@pytest.mark.parametrize("per_key", [False, True])
def test_hard_inputs(per_key):
    exe = model("gated_delta", 100, per_key=per_key).compile("cpu")
    resets = draw(exe, 100)
    resets["decay"][:, [0, 33, 34, 70]] = np.float32([-np.inf, -1e30, -90.3, -3e4])[:, None]
    check(exe, resets)

    # Each update then undoes the one before it, which a power series for the inverse cannot follow.
    repeated = draw(exe, 100)
    repeated["k"][:], repeated["beta"][:], repeated["decay"][:] = repeated["k"][:, :1], 1, 0
    check(exe, repeated)

    for name in "k", "v", "decay", "beta":
        spoilt = draw(exe, 100)
        spoilt[name][1, 45, 0] = np.nan
        check(exe, spoilt)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("machine", ["ref", "cpu", "sim:sm_80"])
@pytest.mark.parametrize("rule", ["linear", "gated_delta"])
def test_infinities_are_those_of_the_token_loop(rule, machine):
    """With positive queries and keys, no sum has infinities of both signs."""
    exe = model(rule, 40, readers=2).compile(machine)
    assert not any("waits" in it.reason for it in exe.slow_paths)
    for name in ["k", "v", "q", "state"] + (["beta"] if "delta" in rule else []):
        x = draw(exe, 40)
        x["q"], x["k"] = abs(x["q"]), abs(x["k"])
        x[name][1, 1 if name == "state" else 21, 0] = -np.inf
        assert np.isinf(recurrence(x)[0]).any() or (name, rule) in [("k", "gated_delta"), ("state", "gated_delta")]
        check(exe, x)
