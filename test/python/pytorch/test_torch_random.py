"""Random numbers: what a seed means, and their distributions."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops import while_loop

import ingot
from torch_compiling import QUIET, compiled, device, exported, fresh  # noqa: F401 (fixtures)

pytestmark = QUIET
COUNT = 100_000


def test_the_seed_governs_them_and_each_call_op_and_iteration_gets_its_own(device):  # noqa: F811
    def draw(x):
        def step(i, rows):
            return i + 1, torch.cat([rows[1:], torch.rand_like(x)[None]])

        _, rows = while_loop(lambda i, _: i < 3, step, (x.new_zeros((), dtype=torch.int64), x.new_zeros(3, len(x))))
        return torch.cat([rows.flatten(), torch.rand_like(x), torch.rand_like(x)])

    fast, x = compiled(draw)[0], torch.zeros(4, dtype=torch.float64, device=device)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(2)
    other = fast(x)
    torch.manual_seed(1)
    assert torch.equal(torch.stack([fast(x), fast(x)]), torch.stack([first, second]))
    assert len(torch.cat([first, second, other]).unique()) == 60


def samples(x):
    weights = torch.tensor([0.0, 1.0, 5.0, 0.0, 2.0], device=x.device)
    return {
        "rand": torch.rand_like(x),
        "rand in bf16": torch.rand_like(x, dtype=torch.bfloat16),
        "uniform": x.clone().uniform_(-3, 5),
        "randn": torch.randn(COUNT, device=x.device),
        "normal": torch.normal(x + 2, 3),
        "normal_": x.clone().normal_(-1, 0.5),
        "log_normal": x.clone().log_normal_(0.5, 0.25),
        "exponential": x.clone().exponential_(4),
        "cauchy": x.clone().cauchy_(1, 2),
        "geometric": x.clone().geometric_(0.3),
        "randint": torch.randint(-3, 4, [COUNT], device=x.device),
        "randint_like": torch.randint_like(x, 2**20),
        "bernoulli": torch.bernoulli(x + 0.2),
        "dropout": F.dropout(x + 1, 0.25),
        "one of many rows": torch.multinomial(weights.expand(COUNT, 5), 1).flatten(),
        "with replacement": torch.multinomial(weights, COUNT, replacement=True),
        "second without replacement": torch.multinomial(weights.expand(COUNT, 5), 2)[:, 1],
        "randperm": torch.randperm(COUNT, device=x.device),
    }


def test_the_distributions_are_eager_pytorchs(device):  # noqa: F811
    x = torch.zeros(COUNT, device=device)
    actual, expected = compiled(samples)[0](x), samples(x)
    for name, theirs in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (theirs.dtype, theirs.shape), name
        mine, theirs = actual[name].double(), theirs.double()
        # Kolmogorov and Smirnov's test, and one of neighbours' correlation. Each fails by chance once in a million.
        ranks = [torch.searchsorted(it.sort().values, theirs, right=True) for it in (mine, theirs)]
        assert (ranks[0] - ranks[1]).abs().max() < 3.81 * math.sqrt(COUNT), name
        is_high = (mine > mine.median()).double() if name != "dropout" and "replacement" not in name else mine
        assert abs(torch.corrcoef(torch.stack([is_high[1:], is_high[:-1]]))[0, 1]) < 4.9 / math.sqrt(COUNT), name
    assert actual["rand in bf16"].max() < 1
    assert torch.equal(actual["randperm"].sort().values, torch.arange(COUNT, device=device))
    assert set(actual["with replacement"].tolist()) == set(actual["second without replacement"].tolist()) == {1, 2, 4}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.multinomial(x, 1), "not negative"),
        (lambda x: torch.multinomial(x * 0, 1), "a positive weight"),
        (lambda x: torch.bernoulli(x), "from 0 to 1"),
        (lambda x: torch.normal(x, x), "deviation must not be negative"),
    ],
)
def test_impossible_parameters_are_errors(function, message):
    with pytest.raises(ingot.Error, match=message):
        compiled(function)[0](torch.tensor([1.0, -1.0]))


def test_an_exported_program_draws_anew_in_each_call():
    exe = exported(lambda x, y: x + torch.rand_like(y), torch.zeros(4), torch.zeros(4)).compile("cpu")
    zeros = {"x": torch.zeros(4), "y": torch.zeros(4)}
    assert exe.run(zeros)[0].tolist() != exe.run(zeros)[0].tolist()
