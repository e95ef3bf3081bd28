"""Branches, loops, and the ops whose results' sizes depend on data. All are compiled with `strict`."""

import math

import pytest
import torch
import torchvision
from torch._higher_order_ops import while_loop

import ingot
from torch_compiling import QUIET, RECENT_EXPORT, compiled, device, exported, fresh  # noqa: F401 (fixtures)

pytestmark = QUIET


class Refining(torch.nn.Module):
    """A loop with a weight, a branch within it, and one on a size."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x, steps):
        def step(i, y):
            return i + 1, torch.cond(i % 2 == 0, lambda it: self.layer(it).tanh(), lambda it: it * 2 + x, [y])

        count, y = while_loop(lambda i, y: i < steps, step, (torch.zeros_like(steps), x.cos()))
        return count, torch.cond(x.shape[0] > 4, lambda it: it.sum(0), lambda it: it.amax(0), [y])


@pytest.mark.filterwarnings("ignore:Pred is a Python constant")
@pytest.mark.parametrize("how", ["dynamic", "freeze"])
def test_one_compile_serves_every_branch_and_trip_count(how, device):  # noqa: F811
    model = Refining().to(device)
    fast, built = compiled(model, dynamic=how == "dynamic", freeze=how == "freeze")
    for rows, steps in (3, 3), (6, 0), (5, 4):
        x, steps = torch.randn(rows if how == "dynamic" else 3, 4, device=device), torch.tensor(steps, device=device)
        expected, y = 0, x.cos()
        for i in range(steps):
            expected, y = i + 1, y * 2 + x if i % 2 else model.layer(y).tanh()
        count, result = fast(x, steps)
        assert count == expected
        torch.testing.assert_close(result, y.sum(0) if len(x) > 4 else y.amax(0))
    assert len(built) == 1


def test_an_assertion_counts_only_in_the_branch_that_runs():
    fast, _ = compiled(lambda flag, a, b: torch.cond(flag, lambda: a // b, lambda: a + b))
    a, zeros = torch.tensor([4, 6]), torch.tensor([2, 0])
    assert fast(torch.tensor(False), a, zeros).tolist() == [6, 6]
    assert fast(torch.tensor(True), a, a - 2).tolist() == [2, 1]
    with pytest.raises(ingot.Error, match="divided by zero"):
        fast(torch.tensor(True), a, zeros)


def test_branches_may_differ_in_their_sizes(device):  # noqa: F811
    fast, _ = compiled(lambda x: torch.cond(x.sum() > 0, lambda: x[:2] + 1, lambda: x * 2) - 1)
    assert fast(torch.ones(3, device=device)).tolist() == [1, 1]
    assert fast(-torch.ones(3, device=device)).tolist() == [-3, -3, -3]


def test_sizes_from_data(device):  # noqa: F811
    def picked(x):
        rows = x[x[:, 0] > 0]
        torch._check(rows.shape[0] < 7)
        return rows.softmax(1), (x > 1).nonzero(), x.masked_select(x[0] < 0).sum(), torch.ones(rows.shape[0])

    fast, built = compiled(picked, dynamic=True)
    for x in torch.randn(6, 3), -torch.ones(4, 2), torch.full((5, 4), 2.0):
        torch.testing.assert_close(fast(x.to(device)), picked(x.to(device)))
    assert len(built) == 1
    with pytest.raises(ingot.Error, match=r"<= 6|< 7"):
        fast(torch.ones(8, 3, device=device))


def boxes_of(count):
    corners = torch.rand(count, 2) * 20 - 2
    return torch.cat([corners, corners + torch.rand(count, 2) ** 2 * 12], 1)


@pytest.mark.parametrize(("aligned", "samples"), [(True, -1), (False, 2)])
def test_a_detectors_head(aligned, samples, device):  # noqa: F811
    def head(features, boxes, scores):
        kept = torchvision.ops.nms(boxes, scores, 0.1)
        regions = torch.cat([(kept % 2)[:, None].float(), boxes[kept]], 1)
        return kept, torchvision.ops.roi_align(features, regions, (2, 3), 0.5, samples, aligned)

    fast, built = compiled(head, dynamic=True)
    for count in 40, 11:
        # Some scores are equal, one is NaN, and a box has its corners swapped.
        boxes, scores = boxes_of(count), torch.randn(count).round(decimals=1)
        scores[3], boxes[5] = math.nan, boxes[5, [2, 3, 0, 1]] if not aligned else boxes[4]
        inputs = [it.to(device) for it in (torch.randn(2, 3, 9, 8), boxes, scores)]
        torch.testing.assert_close(fast(*inputs), head(*inputs))
    assert len(built) == 1


@pytest.mark.filterwarnings("ignore:Ingot leaves")
def test_a_loop_that_carries_a_python_number_is_pytorchs():
    fast, _ = compiled(
        lambda x: while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), (0, x))[1] + 1, strict=False
    )
    assert fast(torch.ones(2)).tolist() == [9, 9]


@RECENT_EXPORT
def test_an_exported_program_keeps_its_control_flow(target):
    def suppressed(boxes, scores):
        kept = torchvision.ops.nms(boxes, scores, 0.3)
        return torch.cond(scores.sum() > 0, lambda it: it + 1, lambda it: -it, [boxes[kept]])

    boxes = boxes_of(12)
    exe = exported(suppressed, boxes, torch.rand(12)).compile(target)
    for scores in torch.rand(12), -torch.rand(12):
        kept = boxes[torchvision.ops.nms(boxes, scores, 0.3)]
        [result] = exe.run({"x": boxes.numpy(), "y": scores.numpy()})
        assert result.tolist() == (kept + 1 if scores.sum() > 0 else -kept).tolist()


def test_branches_of_different_sizes_on_an_input(device):  # noqa: F811
    fast, _ = compiled(lambda flag, x: torch.cond(flag, lambda x: x[:2] * 2, lambda x: x[:5] + 1, (x,)))
    x = torch.randn(8, 4, device=device)
    torch.testing.assert_close(fast(torch.tensor(True, device=device), x), x[:2] * 2)
    torch.testing.assert_close(fast(torch.tensor(False, device=device), x), x[:5] + 1)
