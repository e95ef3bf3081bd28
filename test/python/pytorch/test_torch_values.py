"""The PyTorch back end at the ends of each type's range, against eager PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F

import ingot
import torch_compiling
from torch_compiling import compiled

pytestmark = torch_compiling.QUIET
fresh, device = torch_compiling.fresh, torch_compiling.device

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, -0.3, 0.5, 5.0, -7.0, 1000.0, -6e4, 1e-4, math.inf, -math.inf, math.nan]


def assert_same(function, *inputs, exact=True):
    """`function` gives a dict, so that a failure names the op. Exact results have the same zeros too."""
    actual, expected = compiled(function)[0](*inputs), function(*inputs)
    torch.testing.assert_close(actual, expected, equal_nan=True, **({"atol": 0, "rtol": 0} if exact else {}))
    for name, it in expected.items() if exact else ():
        assert torch.equal(actual[name][it == 0].signbit(), it[it == 0].signbit()), name


def all_pairs(first, second, dtype, device):
    pairs = [(a, b) for a in first for b in second]
    return [torch.tensor(column, dtype=dtype, device=device) for column in zip(*pairs, strict=True)]


def quotients(a, b):
    return {
        "floor": a // b,
        "trunc": torch.div(a, b, rounding_mode="trunc"),
        "remainder": a % b,
        "fmod": torch.fmod(a, b),
    }


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64], ids=str)
def test_integers_divide_up_to_the_ends_of_their_type(device, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    divisors = [1, 3, 100, high, *([low, -3, -100] if low else [])]
    a, b = all_pairs([low, low + 1, low + 5, 0, high - 1, high, *divisors], divisors, dtype, device)

    def divide(a, b):
        by_numbers = {f"{name} {it}": y for it in (3, 100) for name, y in quotients(a, it).items()}
        return quotients(a, b) | by_numbers | {"of a number": 100 // b}

    assert_same(divide, a, b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_floats_divide_by_zero_infinity_and_what_nearly_fits(device, dtype):
    def divide(a, b):
        by_numbers = {f"floor {it}": a // it for it in (math.inf, -math.inf, 0.1, -3)}
        # The sign of a remainder of zero is not the same in all of PyTorch's own kernels.
        return quotients(a, b) | by_numbers | {"remainder": a % b + 0.0}

    assert_same(divide, *all_pairs(FLOATS, FLOATS, dtype, device))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_narrow_floats_meet_numbers_with_pytorchs_roundings(dtype):
    def with_numbers(a, b):
        results = quotients(a, b) | {f"{name} 0.1": y for name, y in quotients(a, 0.1).items()}
        results |= {"remainder": a % b + 0.0, "remainder 0.1": a % 0.1 + 0.0, "floor inf": a // math.inf}
        return results | {"add": a + 0.1, "sub": 0.1 - a, "mul": a * 0.1, "div": a / 0.3, "equal": (a == 0.1).int()}

    assert_same(with_numbers, *all_pairs(FLOATS, FLOATS, dtype, "cpu"))


def test_an_integer_divided_by_zero_is_an_error_on_the_cpu():
    fast, _ = compiled(lambda a, b: a // b)
    with pytest.raises(ingot.Error, match="divided by zero"):
        fast(torch.tensor([4, 5]), torch.tensor([2, 0]))


def test_the_mean_of_scattered_integers_rounds_down(device):
    x = torch.tensor([-127, 0, 5], dtype=torch.int8, device=device)
    places = torch.tensor([0, 0, 1], device=device)
    source = torch.tensor([0, 0, -3], dtype=torch.int8, device=device)
    assert compiled(lambda: x.scatter_reduce(0, places, source, "mean"))[0]().tolist() == [-43, -2, 5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_logarithm_of_a_whole_power_is_whole(device, dtype):
    tens = range(11) if dtype == torch.float32 else range(-22, 23)
    twos = range(-120, 120) if dtype == torch.float32 else range(-1000, 1000)
    x = torch.tensor([float(f"1e{it}") for it in tens], dtype=dtype, device=device)
    y = torch.tensor([2.0**it for it in twos], dtype=dtype, device=device)
    others = torch.tensor([*FLOATS, 1 + 2**-20, torch.finfo(dtype).max, torch.finfo(dtype).tiny / 8], dtype=dtype)
    actual = compiled(lambda x, y, z: (x.log10(), y.log2(), z.log10(), z.log2()))[0](x, y, others.to(device))
    assert (actual[0].tolist(), actual[1].tolist()) == (list(tens), list(twos))
    torch.testing.assert_close([it.cpu() for it in actual[2:]], [others.log10(), others.log2()], equal_nan=True)


def test_functions_at_zeros_infinities_and_nan(device):
    def functions(x, exponents):
        roots = {"root": x**0.5, "inverse root": x**-0.5, "ldexp": x.ldexp(exponents)}
        return roots | {"sign": x.sign(), "sgn": x.sgn(), "trunc": x.trunc(), "clamp": x.clamp(-0.2, 0.2)}

    x = torch.tensor(FLOATS, device=device)
    assert_same(functions, x, torch.arange(len(x), device=device) * 9 - 60, exact=False)


def test_casts_beyond_a_types_range(device):
    def casts(x, small):
        kinds = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float16)
        results = {str(it): x.to(it).float() for it in kinds}
        results["copy"] = torch.empty_like(x, dtype=torch.float8_e4m3fn).copy_(x).float()
        return results | {"byte": small.to(torch.uint8), "wrapped": small.int().to(torch.int8)}

    x = torch.tensor([*FLOATS, 448, 464, 465, 500, -1e4, 57344, 61440, 1e6], device=device)
    assert_same(casts, x, torch.tensor([-1.0, -2.5, 0.9, 255.0, 300.0], device=device))


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", ["bool", "float"])
def test_masked_attention_keeps_a_nan_and_stays_one_kernel(target, kind):
    seen = torch.ones(5, 5, dtype=torch.bool).tril()
    seen[3] = False
    mask = seen if kind == "bool" else torch.randn(5, 5).masked_fill(~seen, -math.inf)
    fast, built = compiled(lambda *inputs: F.scaled_dot_product_attention(*inputs), target=target)
    for name, number in [("key", 1.0), ("key", math.nan), ("key", math.inf), ("query", math.nan)]:
        query, key, value = (torch.rand(1, 2, 5, 8) + 0.5 for _ in range(3))
        {"query": query, "key": key}[name][0, 1, 0, 3] = number
        scores = query @ key.mT * 8**-0.5 + (0 if kind == "bool" else mask)
        expected = scores.masked_fill(~seen, -math.inf).softmax(-1) @ value
        actual = fast(query, key, value, mask)
        assert expected[0, 1, 0].isnan().all() == (number != 1)
        torch.testing.assert_close(actual[:, :, seen.any(1)], expected[:, :, seen.any(1)], equal_nan=True)
        assert not actual[0, 0, 3].any()
    assert [it.family for it in built[0].kernels if it.family != "map"] == ["attention"]
