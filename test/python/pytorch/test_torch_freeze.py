"""The option `freeze` never computes with a weight that has changed since."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn

import torch_compiling
from ingot.torch_backend import _cuda_graphs, _list_writes
from torch_compiling import compiled

pytestmark = torch_compiling.QUIET
fresh, device = torch_compiling.fresh, torch_compiling.device


def input_counts(built):
    return [len(exe.inputs) for exe in built]


@pytest.mark.parametrize("freeze", [False, True])
def test_changed_weights_and_other_instances_give_their_own_results(device, freeze):
    first = nn.Sequential(nn.Linear(8, 4), nn.ReLU()).to(device)
    second, x = copy.deepcopy(first), torch.randn(3, 8, device=device)
    second[0].weight *= -1
    fast, built = compiled(lambda model, x: model(x), freeze=freeze)
    for model in (first, second, first, second):
        torch.testing.assert_close(fast(model, x), model(x))
    first[0].bias += 1
    torch.testing.assert_close(fast(first, x), first(x))
    assert input_counts(built) == ([1, 1, 1] if freeze else [3])


def fused_step(model):
    for it in model.parameters():
        it.grad = torch.randn_like(it)
    torch.optim.AdamW(model.parameters(), lr=0.1, fused=True).step()


def batch_statistics(model):
    model.train()(torch.randn_like(model[0].weight) * 5 + 3)
    model.eval()


def merged_adapter(model):
    model[0].weight.data += 0.1


def moving_average(model):
    weights = [it.data for it in model.parameters()]
    with torch.inference_mode():
        torch._foreach_lerp_(weights, [torch.randn_like(it) for it in weights], 0.5)


def new_data(model):
    model[0].weight.data = torch.randn_like(model[0].weight)


def loaded(model):
    model.load_state_dict({name: it + 1 for name, it in model.state_dict().items()})


@pytest.mark.parametrize("change", [fused_step, batch_statistics, merged_adapter, moving_average, new_data, loaded])
def test_each_change_is_seen_and_the_compiles_end(device, change):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).eval().to(device), torch.randn(4, 8, device=device)
    fast, built = compiled(model, freeze=True)
    fast(x)
    for _ in range(4):
        change(model)
        torch.testing.assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)
    assert len(built) <= 3
    assert input_counts(built)[0] == 1


@pytest.mark.parametrize("kind", ["foreach", "fused"])
@pytest.mark.parametrize("optimiser", [torch.optim.AdamW, torch.optim.SGD])
def test_optimisers_work_while_their_writes_are_revealed(device, optimiser, kind):
    _list_writes.reveal_list_writes()
    start, gradient = torch.randn(2, 5, device=device)
    results = []
    for options in ({kind: True}, {"foreach": False}):
        weight = nn.Parameter(start.clone())
        weight.grad = gradient.clone()
        optimiser([weight], lr=0.1, **options).step()
        results.append(weight.detach())
    torch.testing.assert_close(*results)
    assert not torch.equal(results[0], start)


class Cached(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.register_buffer("keys", torch.zeros(4, device=device))

    def forward(self, x, is_first):
        if is_first:
            self.keys.copy_(x)
        return self.keys * 2


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_buffer_that_another_graph_writes(device, mode):
    with mode():
        fast, _ = compiled(Cached(device), freeze=True)
        for value in (1.0, 2.0, 3.0, 4.0):
            x = torch.full((4,), value, device=device)
            fast(x, True)
            torch.testing.assert_close(fast(x, False), x * 2)


def test_a_buffer_that_keeps_being_replaced_ends_up_an_input():
    model, x = nn.BatchNorm1d(4).eval(), torch.randn(3, 4)
    fast, built = compiled(model, freeze=True)
    for _ in range(5):
        model.running_mean = torch.randn(4)
        torch.testing.assert_close(fast(x), model(x))
    assert input_counts(built) == [1, 1, 2]


def test_a_change_reaches_every_graph_that_froze_the_weight():
    model = nn.Linear(8, 4)
    fast, built = compiled(model, dynamic=False, freeze=True)
    for _ in range(2):
        for x in (torch.randn(2, 8), torch.randn(3, 8)) * 2:
            torch.testing.assert_close(fast(x), model(x))
        model.weight += 1
    assert input_counts(built) == [1] * 4


@pytest.mark.parametrize("is_early", [True, False], ids=["before", "after"])
@pytest.mark.parametrize("share", [torch.Tensor.numpy, np.from_dlpack], ids=["numpy", "dlpack"])
@pytest.mark.filterwarnings("ignore:Ingot leaves")
def test_a_weight_that_an_array_shares(share, is_early):
    model, x = nn.Linear(8, 4), torch.randn(3, 8)
    fast, built = compiled(model, freeze=True)
    if not is_early:
        fast(x)
    array = share(model.weight.detach())
    for _ in range(2):
        fast(x)
        array += 1
        torch.testing.assert_close(fast(x), model(x))
    assert input_counts(built) == ([2] if is_early else [1, 2])


def test_it_says_how_many_weights_it_cannot_freeze():
    model = nn.Linear(8, 4)
    model.bias.data = torch.from_numpy(np.ones(4, np.float32))
    with pytest.warns(UserWarning, match="Ingot leaves 1 of 2 weights unfrozen"):
        compiled(model, freeze=True)[0](torch.randn(3, 8))


def test_a_frozen_model_is_still_an_ordinary_one_and_its_executable_goes_with_it():
    model, x = nn.Linear(8, 4), torch.randn(3, 8)
    address, expected = model.weight.data_ptr(), model(x)
    fast, built = compiled(lambda model, x: model(x), freeze=True)
    fast(model, x)
    torch.testing.assert_close(copy.deepcopy(model)(x), expected)
    assert model.weight.data_ptr() == address
    torch.testing.assert_close(model.share_memory()(x), expected)

    other = nn.Linear(8, 4)
    fast(other, x)
    executable = weakref.ref(built.pop())
    del other
    gc.collect()
    assert executable() is None


class StandInGraph:
    """What can be asked of `torch.cuda.CUDAGraph`, which cannot be made with no GPU."""

    is_captured = False

    def pool(self):
        if not self.is_captured:
            raise RuntimeError("there was no capture")


def test_only_a_graph_that_can_be_replayed_counts(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", StandInGraph)
    graph = StandInGraph()
    assert not _cuda_graphs.has_captured_graphs()
    graph.is_captured, graph.cycle = True, graph
    assert _cuda_graphs.has_captured_graphs()
    del graph
    assert not _cuda_graphs.has_captured_graphs()


@pytest.mark.parametrize("pool", [(0, 0), (3, 0)])
def test_the_allocator_tells_of_graphs_that_the_collector_hides(monkeypatch, pool):
    monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: [{"segment_pool_id": pool}])
    gc.freeze()
    try:
        assert _cuda_graphs.has_captured_graphs() == (pool != (0, 0))
    finally:
        gc.unfreeze()


def on_gpu():
    return nn.Linear(8, 4).cuda(), torch.randn(3, 8, device="cuda")


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


def check_replays(graph, fast, model, x):
    for _ in range(3):
        graph.replay()
        torch.testing.assert_close(fast(x), model(x))


@pytest.mark.gpu
def test_a_write_that_was_captured_before_the_first_call():
    model, x = on_gpu()
    fast, built = compiled(model, freeze=True)
    graph = captured(lambda: model.weight.add_(1))[0]
    with pytest.warns(UserWarning, match="2 of 2 weights unfrozen: the replay of a CUDA graph"):
        fast(x)
    check_replays(graph, fast, model, x)
    assert input_counts(built) == [3]


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Ingot leaves")
def test_a_write_that_is_captured_after_the_first_call():
    model, x = on_gpu()
    fast, built = compiled(model, freeze=True)
    fast(x)
    graph = captured(lambda: model.weight.add_(1))[0]
    check_replays(graph, fast, model, x)
    assert input_counts(built)[0] == 1 < input_counts(built)[-1]


@pytest.mark.gpu
def test_each_replay_of_a_captured_call_has_the_current_weights():
    model, x = on_gpu()
    fast, built = compiled(model, freeze=True)
    fast(x)
    with pytest.warns(UserWarning, match="this call is captured"):
        graph, (y, _) = captured(lambda: (fast(x), model.weight.add_(1)))
    for _ in range(3):
        model.bias += 1
        expected = model(x)
        graph.replay()
        torch.testing.assert_close(y, expected)
    assert input_counts(built) == [1, 3]


@pytest.mark.gpu
def test_eager_pytorch_can_capture_a_frozen_model():
    model, x = on_gpu()
    expected = model(x)
    fast, built = compiled(model, freeze=True)
    fast(x)
    graph, y = captured(lambda: model(x))
    graph.replay()
    torch.testing.assert_close(y, expected)
    assert input_counts(built) == [1]


@pytest.mark.gpu
def test_graphs_that_have_gone_or_hold_nothing_yet_leave_the_freeze_alone():
    model, x = on_gpu()
    captured(lambda: x + 1)
    empty = torch.cuda.CUDAGraph()
    fast, built = compiled(model, freeze=True)
    torch.testing.assert_close(fast(x), model(x))
    assert input_counts(built) == [1]
    del empty


def test_a_precision_converts_the_weights_once(device):
    model, x = torch.nn.Linear(64, 32).to(device), torch.randn(3, 64, device=device)
    fast, built = compiled(model, precision="fp16")
    for _ in range(2):
        torch.testing.assert_close(fast(x), model(x), atol=1e-2, rtol=0)
        model.weight.mul_(-1)
    assert [len(it.inputs) for it in built] == [1, 1]
