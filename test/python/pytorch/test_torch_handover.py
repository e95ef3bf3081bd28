"""What Ingot cannot compile, PyTorch runs, between parts that stay compiled."""

import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from programs import BUILD, run
from torch_compiling import QUIET, compiled, device, fresh  # noqa: F401 (fixtures)

pytestmark = QUIET


@torch.library.custom_op("ingot_tests::halves", mutates_args=())
def halves(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x / 2, x.T / 2


@halves.register_fake
def _(x):
    return x / 2, x.T / 2


@torch.library.custom_op("ingot_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def around_a_custom_op(x):
    y = x.tanh()
    a, b = halves(y[1:])
    return (a + b.T).sum(0) * y[0], y.T


def writing_its_input(x):
    double_(x)
    x.add_(1)
    return x.sin(), x[1]


def random_in_order(x):
    first = torch.rand_like(x.exp())
    return first + 2 * torch.rand(x.shape, device=x.device), F.dropout(first.cos(), 0.5)


def through_complex_numbers(x):
    spectrum = torch.fft.rfft(x * 2).sin().conj()
    return spectrum.imag + 1, torch.view_as_real(spectrum.resolve_conj()).square().sum(-1), spectrum


def branching(x):
    return torch.cond(x.sum() > 0, lambda it: it.igamma(it), lambda it: it.cos(), [x.abs() + 1]) * 2


@pytest.mark.parametrize(
    ("function", "named", "parts"),
    [
        (around_a_custom_op, r"ingot_tests.halves.default \(.*handover.py:\d+\): it has no lowering$", 2),
        (writing_its_input, "auto_functionalized", 1),
        (random_in_order, "aten.rand_like.*aten.rand.*aten.native_dropout", 2),
        (through_complex_numbers, "aten.sin.*for complex numbers", 2),
        (branching, "cond.*in its body, aten.igamma", 2),
        (lambda x: x.double().lgamma() + 1, "aten.lgamma", 2),
        (lambda x: torch.linalg.inv(x @ x.T + torch.eye(len(x), device=x.device)).relu(), "linalg_inv", 2),
        (lambda x: x[1:].as_strided((2, 2), (1, 2), 3) + 1, "as_strided.*storage_offset", 1),
        (lambda x: x.exp() * (x.argmax().item() + 1) - 1, "_local_scalar_dense", 2),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_an_op_is_handed_over_with_one_warning(function, named, parts, dynamic, device):  # noqa: F811
    fast, built = compiled(function, dynamic, strict=False, fallback_random=True)

    def check(rows):
        x = torch.randn(rows, 6, device=device)
        mine, theirs = x.clone(), x.clone()
        torch.manual_seed(rows)
        results = fast(mine)
        torch.manual_seed(rows)
        torch.testing.assert_close((results, mine), (function(theirs), theirs), check_stride=True, atol=1e-4, rtol=1e-4)

    with pytest.warns(UserWarning, match=f"^Ingot leaves to PyTorch .*{named}") as caught:
        check(4)
    assert len([it for it in caught if str(it.message).startswith("Ingot")]) == 1
    check(7 if dynamic else 4)
    assert len(built) == parts


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.filterwarnings("ignore:Ingot leaves to PyTorch")
def test_weights_stay_current_on_both_sides(freeze, device):  # noqa: F811
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = torch.nn.Linear(4, 8), torch.nn.Linear(8, 2)
            self.order = torch.nn.Parameter(torch.rand(8) + 1)

        def forward(self, x):
            return self.second(self.order.igamma(self.first(x).abs()))

    model, x = Model().to(device), torch.randn(3, 4, device=device)
    fast, _ = compiled(model, strict=False, freeze=freeze)
    for _ in range(2):
        torch.testing.assert_close(fast(x), model(x))
        for weight in model.parameters():
            weight.add_(0.5)


def test_a_graph_that_cannot_be_divided_is_left_whole():
    fast, built = compiled(lambda x, i: x[i], strict=False)
    with pytest.warns(UserWarning, match="^Ingot leaves a whole graph to PyTorch: .*depends on a tensor's values"):
        assert fast(torch.tensor([5.0, 6.0]), torch.tensor(1)) == 6
    assert not built


@pytest.mark.filterwarnings("ignore:Ingot leaves to PyTorch")
def test_a_size_that_ingot_finds_passes_to_pytorch_and_back(device):  # noqa: F811
    def picked(x):
        kept = x[x > 0]
        return kept.igamma(kept) * kept, x.unique().sum() + kept.shape[0]

    fast, _ = compiled(picked, strict=False)
    for x in torch.randn(2, 9, device=device):
        torch.testing.assert_close(fast(x), picked(x))


@pytest.mark.filterwarnings("ignore:Ingot leaves to PyTorch")
def test_an_op_that_breaks_the_promise_of_its_trace_is_an_error():
    @torch.library.custom_op("ingot_tests::narrowing", mutates_args=())
    def narrowing(x: torch.Tensor) -> torch.Tensor:
        return x.half()

    narrowing.register_fake(torch.empty_like)
    with pytest.raises(Exception, match="float16"):
        compiled(lambda x: narrowing(x) + 1, strict=False)[0](torch.ones(3))


def test_a_wrong_option_is_still_an_error():
    with pytest.warns(UserWarning, match="igamma"), pytest.raises(Exception, match="no target named 'tpu'"):
        compiled(lambda x: x.igamma(x) + 1, strict=False, target="tpu")[0](torch.ones(3))


@pytest.mark.filterwarnings("ignore:Ingot leaves to PyTorch")
def test_an_integer_argument_may_grow_beyond_any_size(device):  # noqa: F811
    fast, _ = compiled(lambda x, n: x + n, strict=False)
    for n in 2, 3, 1_790_000_000_000, -(2**62), -5:
        assert fast(torch.ones(1, dtype=torch.int64, device=device), n).item() == n + 1


@pytest.mark.parametrize("step", [16, pytest.param(1, marks=pytest.mark.slow)])
def test_pytorchs_own_table_of_ops(step, device):  # noqa: F811
    script = Path(__file__).with_name("op_db_cases.py")
    assert " whole" in run(sys.executable, script, device, "--step", step, env={"PYTHONPATH": BUILD / "python"})
