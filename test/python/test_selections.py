"""The ops that choose elements by their values, against ONNX Runtime."""

import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info
from test_control_flow import I64, RANDOM, TARGETS, check, floats, ints


@pytest.mark.parametrize("target", TARGETS)
def test_non_zero_compress_and_unique(target):
    nodes = [
        node("NonZero", "x", "where"),
        node("Compress", "x mask", "kept", axis=1),
        node("Unique", "x", "values first groups counts", sorted=0),
        node("Unique", "x", "rows rows_first rows_groups rows_counts", axis=0),
    ]
    model = make_model(
        nodes, [tensor_info("x", ["n", "m"]), tensor_info("mask", ["k"], bool)], [y for it in nodes for y in it.output]
    )
    calls = [RANDOM.integers(0, 2, (9, 2)), RANDOM.integers(-2, 3, (3, 5)), np.zeros((2, 3))]
    check(model, target, *({"x": x.astype(np.float32), "mask": x[0, :3] > 0} for x in calls))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(target, centered):
    inputs = [
        tensor_info("boxes", ["b", "n", 4]),
        tensor_info("scores", ["b", 3, "n"]),
        tensor_info("most", [1], I64),
        tensor_info("least", [1]),
    ]
    nodes = [node("NonMaxSuppression", "boxes scores most overlap least", "y", center_point_box=centered)]
    model = make_model(nodes, inputs, ["y"], {"overlap": np.float32([0.2])})
    calls = [
        {
            "boxes": np.abs(floats(b, n, 4)),
            "scores": floats(b, 3, n),
            "most": ints([most]),
            "least": np.float32([least]),
        }
        for b, n, most, least in [(2, 20, 2**63 - 1, 0), (1, 7, 2, -9), (1, 7, 5, 9), (1, 7, 0, 0)]
    ]
    check(model, target, *calls)


@pytest.mark.parametrize(("side", "most"), [(2, 30), (2, 1500), (40, 1000)])
def test_suppression_of_more_boxes_than_a_cpu_sorts_at_once(side, most):
    """Large boxes suppress nearly all others, so every batch is sorted. The scores differ, as ties are left open."""
    count = 40000
    inputs = [tensor_info("boxes", [2, count, 4]), tensor_info("scores", [2, 2, count])]
    limits = {"most": ints([most]), "overlap": np.float32([0.2]), "least": np.float32([0.1])}
    model = make_model([node("NonMaxSuppression", "boxes scores most overlap least", "y")], inputs, ["y"], limits)
    corners = RANDOM.integers(0, 100, (2, count, 2)).astype(np.float32)
    scores = RANDOM.permutation(4 * count).reshape(2, 2, count) / (4 * count)
    check(model, "cpu", {"boxes": np.concatenate([corners, corners + side], 2), "scores": scores.astype(np.float32)})


@pytest.mark.parametrize("score", [np.nan, -np.nan])
def test_suppression_takes_a_nan_of_either_sign_first(score, target):
    exe = ingot.parse_text("""
        boxes = @param "boxes" : float[1, 3, 4]
        scores = @param "scores" : float[1, 1, 3]
        most = @literal int64[] {9}
        limit = @literal float[] {0.5}
        y = nonmaxsuppression{use_dyn_output=1}(boxes, scores, most, limit)
    """).compile(target)
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 1.01], [5, 5, 6, 6]]])
    assert exe.run({"boxes": boxes, "scores": np.float32([[[0, score, -0.2]]])})[0][:, 2].tolist() == [1, 2]
