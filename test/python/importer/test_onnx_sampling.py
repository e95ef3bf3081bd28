"""The samplers that share their weights among channels, in kernels and against ONNX Runtime."""

import numpy as np
import pytest

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, tensor_info

rng = np.random.default_rng(0)
KERNELS = ["ref", "cpu", "sim:sm_90a", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)]


def real(*dims):
    return rng.standard_normal(dims).astype(np.float32)


def model_of(op, data, dims=None, **attributes):
    inputs = [tensor_info(name, (dims or {}).get(name, x.shape), x.dtype) for name, x in data.items()]
    return make_model([node(op, " ".join(data), "y", **attributes)], inputs, ["y"], opset=20)


def compiled(model, target):
    return ingot.parse_onnx(model.SerializeToString()).compile(target)


def regions(channels):
    boxes = np.float32([[0, 0, 20, 17], [3, 4, 3.5, 4.2], [-9, -7, 6, 30], [5, 5, 5, 5], [18, 2, 40, 9]])
    return {"x": real(2, channels, 18, 21), "boxes": boxes, "images": np.int64([1, 0, 1, 0, 0])}


@pytest.mark.parametrize("target", KERNELS)
@pytest.mark.parametrize(("channels", "mode"), [(3, "avg"), (16, "max"), ("c", "avg")])
def test_each_region_has_its_own_number_of_samples(target, channels, mode):
    data = regions(6 if channels == "c" else channels)
    dims = {"x": [2, channels, "h", "w"], "boxes": ["n", 4], "images": ["n"]}
    model = model_of("RoiAlign", data, dims, output_height=2, output_width=3, mode=mode)
    exe = compiled(model, target)
    assert not exe.synchronizes
    assert_matches(exe.run(data), onnxruntime_results(model, data))
    assert exe.run(data | {name: data[name][:0] for name in ["boxes", "images"]})[0].size == 0


@pytest.mark.parametrize("target", KERNELS)
def test_a_wild_region(target):
    data = regions(4)
    exe = compiled(model_of("RoiAlign", data), target)
    data["boxes"][1, 2] = np.nan
    assert np.isnan(exe.run(data)[0]).all((1, 2, 3)).tolist() == [False, True, False, False, False]
    data["boxes"][1, 2] = np.inf
    with pytest.raises(ingot.Error, match="spans more than 65536 pixels"):
        exe.run(data)


@pytest.mark.parametrize("target", KERNELS)
@pytest.mark.parametrize(
    ("image", "places", "attributes"),
    [
        ((2, 16, 5, 7), (6, 5), {"mode": "cubic"}),
        ((2, 5, 5, 7), (6, 5), {"padding_mode": "reflection", "align_corners": 1}),
        ((1, 8, 3, 4, 5), (2, 3, 4), {"padding_mode": "border"}),
        # So few points, or so many channels, leave the image as it lies.
        ((1, 40, 2, 2), (1, 3), {}),
        ((2, 8, 20, 20), (1, 3), {}),
    ],
)
def test_a_grid_over_many_channels(target, image, places, attributes):
    data = {"x": real(*image), "grid": real(image[0], *places, len(places)) * np.float32(0.7)}
    model = model_of("GridSample", data, **attributes)
    program = ingot.parse_onnx(model.SerializeToString())
    assert ("interpolate_pixels" in str(program)) == (places != (1, 3))
    assert_matches(program.compile(target).run(data), onnxruntime_results(model, data))


@pytest.mark.parametrize("target", KERNELS)
@pytest.mark.parametrize("channels", [8, "c"])
def test_a_grid_of_halves_reads_nothing_for_a_tap_outside(target, channels):
    data = {"x": real(2, 8 if channels == 8 else 7, 6, 5), "grid": real(2, 4, 9, 2)}
    data = {name: x.astype(np.float16) for name, x in data.items()}
    data["grid"][:, 0] = 3
    wide = {name: x.astype(np.float32) for name, x in data.items()}
    exe = compiled(model_of("GridSample", data, {"x": ["n", channels, "h", "w"], "grid": ["n", "a", "b", 2]}), target)
    assert_matches(exe.run(data), [onnxruntime_results(model_of("GridSample", wide), wide)[0].astype(np.float16)])
    assert not exe.run(data | {"x": np.full_like(data["x"], np.inf)})[0][:, :, 0].any()
