"""Results that are views, and inputs that are written: their strides, types and shared memory against eager PyTorch."""

import pytest
import torch

import ingot
import torch_compiling
from torch_compiling import compiled

pytestmark = torch_compiling.QUIET
fresh, device = torch_compiling.fresh, torch_compiling.device


def of_a_base_with_gaps(x):
    y = x.select_scatter(x[1] * 7, 0, 0)
    return y[0], y[1], y.T


def with_gaps(x):
    return x.select_scatter(x[1] * 7, 0, 0), (x + 1)[1:, ::2], (x * 2)[0].expand(3, -1), (x - 1).T


def of_a_written_input(x):
    x[0] = 7.0
    return x[2], x[1] * 2, x[:, :3], x.T, x


def of_an_input_written_through_a_view(x):
    part = x[1:, 1:].mul_(2)
    return part, part[0], x.unbind()[0], x.diagonal(), x.clone()[1]


def of_another_type(x):
    y, z, w = x + 1, x + 2, x.contiguous() + 3
    return y, y.view(torch.int32), z.view(torch.int32)[:1], z.view(torch.int32)[1:], w[1], w.view(torch.uint8)[1:, 2:]


def of_an_input_as_another_type(x):
    x[1] += 1
    return x.view(torch.int32), x[1:].view(torch.int32)[:, 1]


def twice(x):
    y = x * 2
    return y, y, y.detach(), y.clone(), x.clone(), x * 1, *y.split(2, 1), y[:0], y[None, :, 1:2]


def windows(device):
    """Each is a tensor, and the one whose memory it lies in."""
    memory = torch.arange(120.0, device=device)
    return memory, {
        "gaps": memory.view(10, 12)[1:6, 2:6],
        "gaps, further on": memory.view(10, 12)[3:8, 5:9],
        "turned": memory[7:49].view(6, 7).T,
    }


def placement(results, memory):
    """Which results share memory, and where each lies in it."""
    storages = [it.untyped_storage().data_ptr() for it in (memory, *results)]
    starts = {storage: it.data_ptr() for storage, it in zip(storages, (memory, *results), strict=True) if it.numel()}
    return [
        (storages.index(storage), it.data_ptr() - starts[storage], it.stride())
        for storage, it in zip(storages[1:], results, strict=True)
        if it.numel()
    ]


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    "function",
    [
        of_a_base_with_gaps,
        with_gaps,
        of_a_written_input,
        of_an_input_written_through_a_view,
        of_another_type,
        of_an_input_as_another_type,
        twice,
    ],
)
def test_views_are_those_of_eager_pytorch(device, function, dynamic):
    fast, _ = compiled(function, dynamic)
    for name in windows(device)[1]:
        (memory, inputs), (eager_memory, eager_inputs) = windows(device), windows(device)
        actual, expected = fast(inputs[name]), function(eager_inputs[name])
        torch.testing.assert_close((actual, memory), (expected, eager_memory), atol=0, rtol=0)
        assert placement(actual, memory) == placement(expected, eager_memory), name


def test_a_growing_part_of_a_cache_is_a_view_of_it(device):
    def append(cache, new, length):
        cache[:, length : length + 1] = new
        return cache[:, : length + 1], cache[1:, : length + 1].view(torch.int16)[:, 1:]

    fast, built = compiled(append, dynamic=True)
    memory, eager_memory = torch.zeros(2, 4, 11, device=device)
    for length in (2, 3, 5):
        new = torch.randn(3, 1, device=device)
        actual, expected = fast(memory[1:, 2:9], new, length), append(eager_memory[1:, 2:9], new, length)
        torch.testing.assert_close((actual, memory), (expected, eager_memory))
        assert placement(actual, memory[0]) == placement(expected, eager_memory[0])
    assert len(built) == 1


def test_a_write_that_would_show_through_another_input_is_refused():
    def update(a, b):
        a += 1
        return b * 2

    fast, x = compiled(update)[0], torch.zeros(8)
    torch.testing.assert_close(fast(torch.zeros(4), torch.ones(4)), torch.full((4,), 2.0))
    torch.testing.assert_close(fast(x[:4], x[4:]), torch.zeros(4))
    with pytest.raises(ingot.Error, match="shares memory with another"):
        fast(x[:4], x[2:6])
    assert x.tolist() == [1] * 4 + [0] * 4


@pytest.mark.parametrize(
    "starts", [[(0, 4), (0, 2), (3, 1)], [(0, 2), (0, 2), (1, 2), (0, 4)]], ids=["apart", "shared"]
)
def test_without_strict_such_a_call_is_pytorchs(starts, device):
    def update(a, b):
        a += 1
        return b * 2

    def call(function, first, second):
        x = torch.arange(8.0, device=device)
        return function(x[first : first + 4], x[second : second + 4]), x

    fast, _ = compiled(update, strict=False)
    with pytest.warns(UserWarning, match="^Ingot leaves") as caught:
        torch.testing.assert_close([call(fast, *it) for it in starts], [call(update, *it) for it in starts])
    assert sum("leaves a call" in str(it.message) for it in caught) == 1
