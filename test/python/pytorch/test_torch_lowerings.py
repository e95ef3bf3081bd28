"""Ops whose edges PyTorch's own samples do not reach. All are compiled with `strict`."""

import math

import pytest
import torch
import torch.nn.functional as F

import ingot
from torch_compiling import QUIET, compiled, device, fresh  # noqa: F401 (fixtures)

pytestmark = QUIET
EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, 1e-30, 1e30, math.inf, -math.inf, math.nan]


def check(function, *inputs, dynamic=None, **tolerance):
    expected = function(*[it.clone() for it in inputs])
    torch.testing.assert_close(compiled(function, dynamic)[0](*inputs), expected, equal_nan=True, **tolerance)


@pytest.mark.parametrize(
    "name",
    "gammaln digamma erfc erfcx erfinv ndtri log_ndtr i0 i1 i0e i1e spherical_bessel_j0".split(),  # noqa: SIM905
)
def test_special_functions_are_good_to_the_last_bit(name, device):  # noqa: F811
    function = getattr(torch.special, name)
    small = torch.logspace(-37, 0, 300)
    x = torch.cat(
        [torch.tensor(EDGES), torch.linspace(-30, 30, 4001), small, -small, 1 - small, torch.logspace(0, 9, 99)]
    )
    result = compiled(lambda x: function(x))[0](x.to(device))
    torch.testing.assert_close(result.cpu(), function(x.double()).float(), rtol=2e-7, atol=1e-44, equal_nan=True)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "how",
    [{"size": (5, 30)}, {"size": (9, 1), "align_corners": True}, {"scale_factor": 0.7}, {"size": (17, 4)}],
    ids=str,
)
def test_antialiased_resizes(mode, how, device):  # noqa: F811
    x = torch.randn(2, 3, 17, 23, device=device).to(memory_format=torch.channels_last)
    x[0, 0, 0, 0] = math.nan

    def resize(x):
        return F.interpolate(x, mode=mode, antialias=True, **how)

    check(resize, x, dynamic="scale_factor" in how, rtol=1e-5, atol=1e-5, check_stride=how.get("size") != (9, 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[: int(len(x) * 0.8)].sum(),
        lambda x: x[: int(len(x) ** 0.5)] * 2,
        lambda x: x[: round(len(x) / 2)].sum(),
        lambda x: x * max(1.0, len(x) / 7),
        lambda x: x * min(-1e-3, -len(x) / 7),
        lambda x: x * abs(len(x) - 7),
        lambda x: x * (len(x) > 7),
        lambda x: torch.arange(len(x), 0, -2, device=x.device),
        lambda x: F.interpolate(x[None, None], scale_factor=1.7),
    ],
)
def test_sizes_that_pass_through_floats_and_comparisons(function, device):  # noqa: F811
    fast, _ = compiled(function, dynamic=True)
    for length in 9, 5, 10, 37:
        x = torch.randn(length, device=device)
        torch.testing.assert_close(fast(x), function(x))


def test_integer_powers_wrap(device):  # noqa: F811
    x = torch.tensor([-3, -1, 0, 1, 2, 7, 2**40], device=device)
    exponents = torch.tensor([-3, -2, 0, 1, 5, 64, 2**62 + 1], device=device)[:, None]
    check(lambda x, n: (x**n, 2**n, x**13, x**0, x.to(torch.int8) ** 5), x, exponents)


def test_views_as_types_of_another_width(device):  # noqa: F811
    def views(x, codes):
        return x.view(torch.uint8) + 1, x.view(torch.int16) - 1, codes.view(torch.int32) + 0, x.view(torch.int64) >> 1

    check(views, torch.randn(3, 4, device=device), torch.randint(-128, 128, (2, 8), dtype=torch.int8, device=device))


def test_masked_assignment(device):  # noqa: F811
    def assigned(x, mask, values):
        x[:, mask] = values
        return x

    x, mask = torch.randn(2, 4, 3, device=device), torch.tensor([True, False, False, True], device=device)
    for dims in [3], [2, 3], [2, 2, 1], [2, 1, 3]:
        check(assigned, x.clone(), mask, torch.randn(dims, device=device))
    check(lambda x: (x + 1).fill_diagonal_(0), torch.randn(5, 3, device=device).T)
    with pytest.raises(ingot.Error, match="as many as there are values"):
        compiled(assigned)[0](x.cpu(), mask.cpu(), torch.randn(3, 3))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(mode, device):  # noqa: F811
    def bags(table, ids, starts):
        weights = ids.float() if mode == "sum" else None
        return (
            F.embedding_bag(ids, table, starts, mode=mode, padding_idx=2, per_sample_weights=weights),
            F.embedding_bag(ids, table, F.pad(starts, (0, 1), value=7), mode=mode, include_last_offset=True),
        )

    ids, starts = torch.tensor([1, 2, 4, 2, 0, 3, 3], device=device), torch.tensor([0, 3, 3, 4], device=device)
    check(bags, torch.randn(5, 3, device=device) - 2, ids, starts)


def test_ops_on_lists(device):  # noqa: F811
    def step(a, b):
        moved = torch._foreach_lerp([a, b], torch._foreach_mul([a, b], [2, 3]), 0.25)
        torch._foreach_addcmul_(moved, [a, b], [a, b], value=-0.5)
        torch._foreach_copy_([a], moved[:1])
        return a, torch._foreach_norm(moved), torch._foreach_maximum(torch._foreach_add(moved, [a, b], alpha=2), 0.1)

    check(step, torch.randn(3, device=device), torch.randn(2, 2, device=device))


def test_a_scaled_product_of_fp8():
    a, b = (torch.randn(rows, 32).to(torch.float8_e4m3fn) for rows in (16, 48))
    scale, bias = torch.tensor(0.5), torch.randn(48, dtype=torch.bfloat16)
    fast, _ = compiled(lambda a, b: torch._scaled_mm(a, b.T, scale, scale * 3, bias, out_dtype=torch.bfloat16))
    torch.testing.assert_close(fast(a, b), (a.float() @ b.float().T * 0.75 + bias).bfloat16())


def test_zeta_and_polygamma(device):  # noqa: F811
    def functions(x, q):
        return torch.special.zeta(x, q), torch.polygamma(2, q)

    x = torch.tensor([0.5, 1, 1.001, 1.5, 2, 3, 8, 25, 70.5, math.nan])[:, None]
    q = torch.cat([torch.tensor([0, -2, 1, math.nan]), torch.linspace(-30.3, 30, 201), torch.logspace(-3, 5, 50)])
    for result, expected in zip(compiled(functions)[0](x.to(device), q.to(device)), functions(x.double(), q.double())):  # noqa: B905
        torch.testing.assert_close(result.cpu(), expected.float(), rtol=2e-7, atol=1e-44, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_functions_of_a_floats_bits(dtype, device):  # noqa: F811
    ends = torch.finfo(dtype)
    x = torch.tensor([*EDGES, ends.max, -ends.tiny, ends.tiny * ends.eps, ends.tiny / 4], dtype=dtype, device=device)
    check(lambda x: (x.frexp(), x.nextafter(x[:, None])), x, rtol=0, atol=0)
    # PyTorch has no such kernel for a GPU.
    if (device, dtype) != ("cuda", torch.bfloat16):
        check(lambda x: x.angle(), x, rtol=0, atol=0)


def test_medians_of_numbers_and_distances(device):  # noqa: F811
    x = torch.randn(6, 5, device=device)
    x[0], x[1, 1], x[2, :2] = math.nan, math.nan, math.nan
    check(lambda x: (x.nanmedian(), x.nanmedian(1).values, x[1:].nanmedian(0), F.pdist(x, 3), F.pdist(x, 0)), x)


@pytest.mark.parametrize(
    "how", [{"scale_factor": 2}, {"scale_factor": (1.7, 0.6)}, {"size": (1, 11), "align_corners": True}]
)
def test_a_bicubic_resize(how, device):  # noqa: F811
    def resize(x):
        return F.interpolate(x, mode="bicubic", **how)

    check(resize, torch.randn(2, 3, 7, 9, device=device), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize("amounts", [(2, 3), (1, 0, 3, 2), (-1, 2, 0, -2)])
def test_pads_that_repeat_the_image(amounts, mode, dynamic, device):  # noqa: F811
    check(lambda x: F.pad(x, amounts, mode), torch.randn(3, 5, 7, device=device), dynamic=dynamic)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: x[:, a[:, None], b],
        lambda x, a, b: x[a[:, None, None], b[:1, None], b],
        # These are no list for each axis.
        lambda x, a, b: x[:, b, a[:, None]],
        lambda x, a, b: x[a[:, None], :, b],
        lambda x, a, b: x[a[:, None] + b % 1, b],
        lambda x, a, b: x[a[:, None, None], b],
    ],
)
def test_indexing_several_axes(function, device):  # noqa: F811
    a, b = torch.tensor([3, -1], device=device), torch.tensor([0, -4, 2], device=device)
    check(function, torch.randn(4, 5, 6, device=device), a, b)


@pytest.mark.parametrize(
    ("mode", "padding", "align"),
    [("bilinear", "zeros", False), ("bilinear", "reflection", True), ("nearest", "border", False)],
)
def test_sampling_a_volume(mode, padding, align, device):  # noqa: F811
    volume, grid = torch.randn(2, 3, 4, 1, 6, device=device), torch.randn(2, 5, 3, 7, 3, device=device) * 1.5
    check(lambda x, grid: F.grid_sample(x, grid, mode, padding, align), volume, grid)
