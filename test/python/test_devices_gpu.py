"""Faults of queued calls, the memory of captured ones, and what is asked of the GPU itself."""

import gc
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import ingot
from api_models import TABLE, embedding

pytestmark = pytest.mark.gpu

SQUARES = 'x = @param "x" : half[4096, 4096]\ny = dot(x, x)\nz = dot(y, x)\n@return(z)'
SCRATCH_BYTES = 2 * 4096 * 4096


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def table():
    return ingot.parse_onnx(embedding()).compile("gpu:0")


def ids(torch, *values):
    return {"ids": torch.tensor(values, device="cuda")}


def capture(torch, exe, inputs):
    exe.run(inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        [result] = exe.run(inputs)
    return graph, result


@pytest.mark.parametrize("way", ["short", "stream", "host"])
def test_the_call_after_a_faulty_one_reports_it_once(torch, table, way):
    good = {"ids": np.array([1, 2])} if way == "host" else ids(torch, 1, 2)
    options = {"stream": torch.cuda.current_stream()} if way == "stream" else {}
    table.run(ids(torch, 1, 99))
    torch.cuda.synchronize()
    with pytest.raises(ingot.Error, match=r"embed.*out of range"):
        table.run(good, **options)
    assert table.run(good, **options)[0].tolist() == TABLE[[1, 2]].tolist()
    table.synchronize()


def test_a_call_on_another_session_reports_it(torch, table):
    """A thread that is in a call holds its session, so the next call gets another."""
    table.run(ids(torch, 99))
    torch.cuda.synchronize()
    table._take_session(0)
    with ThreadPoolExecutor(1) as thread, pytest.raises(ingot.Error, match="embed"):
        thread.submit(table.run, ids(torch, 1)).result()


def test_calls_do_not_wait_to_learn_of_faults(torch, table):
    good = ids(torch, 1)
    table.run(good)
    torch.cuda.synchronize()
    torch.cuda._sleep(1_000_000_000)
    for _ in range(3):
        table.run(good)
    assert not torch.cuda.current_stream().query()
    table.synchronize()


def test_a_fault_in_a_replay_is_reported(torch, table):
    inputs = ids(torch, 1)
    graph, _ = capture(torch, table, inputs)
    inputs["ids"].fill_(99)
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(ingot.Error, match="embed"):
        table.run(ids(torch, 1))


def test_a_graph_outlives_its_executable(torch):
    exe, inputs = ingot.parse_onnx(embedding()).compile("gpu"), ids(torch, 1, 2)
    graph, rows = capture(torch, exe, inputs)
    del exe
    gc.collect()
    inputs["ids"].fill_(4)
    graph.replay()
    assert rows.tolist() == TABLE[[4, 4]].tolist()


def test_a_captures_memory_goes_with_its_graph(torch):
    exe, inputs = ingot.parse_text(SQUARES).compile("gpu"), {"x": torch.zeros(4096, 4096, device="cuda").half()}

    def free_bytes():
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    def comes_and_goes():
        before = free_bytes()
        graphs = [capture(torch, exe, inputs)[0] for _ in range(12)]
        has_come = before - free_bytes() > 10 * SCRATCH_BYTES
        del graphs
        deadline = time.monotonic() + 2
        while (is_held := before - free_bytes() > 2 * SCRATCH_BYTES) and time.monotonic() < deadline:
            time.sleep(0.01)
        return has_come and not is_held

    capture(torch, exe, inputs)
    # Other processes' memory counts too, and may spoil a try.
    assert any(comes_and_goes() for _ in range(10))


def test_persistent_grids_and_large_clusters_fit_this_gpu(torch):
    x = torch.randint(-1, 2, (4096, 4096), device="cuda").half()
    [y] = ingot.parse_text('x = @param "x" : half[4096, 4096]\ny = dot(x, x)\n@return(y)').compile("gpu").run({"x": x})
    assert torch.equal(y.double(), x.double() @ x.double())

    text = 'x = @param "x" : float[rows, 131072]\ny = softmax{axis=1}(x)\n@return(y)'
    softmax = ingot.parse_text(text).compile("gpu")
    for rows in 2, 300:
        x = torch.randn(rows, 131072, device="cuda")
        torch.testing.assert_close(softmax.run({"x": x})[0].double(), x.double().softmax(1), rtol=1e-5, atol=0)


def test_calls_with_new_sizes_give_the_bits_of_repeated_ones(torch, request):
    lines = ['y0 = @param "x" : half[rows, 256]', 'w = @param "w" : half[256, 256]']
    for i in range(12):
        lines += [f"p{i} = dot(y{i}, w)", f"t{i} = tanh(p{i})", f"y{i + 1} = logsoftmax{{axis=1}}(t{i})"]
    program = ingot.parse_text("\n".join([*lines, '@return(y12 as "y")']))
    w = torch.randn(256, 256, device="cuda").half() / 64
    inputs = [{"x": torch.randn(rows, 256, device="cuda").half(), "w": w} for rows in range(1, 3000, 7)]
    exe = program.compile("gpu")
    expected = [[exe.run(each)[0] for _ in range(4)][-1] for each in inputs]
    # With one thread, the calls that first need the kernels' indirect twins load them.
    request.addfinalizer(partial(ingot.set_threads, ingot.get_threads()))
    ingot.set_threads(1)
    exe = program.compile("gpu")
    order = list(range(len(inputs)))
    for seed in range(3):
        results = [torch.full_like(each, torch.nan) for each in expected]
        for i in order:
            exe.run(inputs[i], {"y": results[i]})
        assert all(map(torch.equal, results, expected))
        random.Random(seed).shuffle(order)


@pytest.mark.parametrize(("window", "batch"), [(1, 40000), (3, 40000), (3, 18000)])
def test_a_convolution_of_a_symbolic_batch_takes_billions_of_elements(torch, window, batch):
    """With the smaller batch, only the windows have more than 32 bits can count."""
    if torch.cuda.mem_get_info()[0] < 12 << 30:
        pytest.skip("it needs 12 GiB of the card")
    border = window // 2
    exe = ingot.parse_text(f"""
        x = @param "x" : half[batch, 30, 30, 64]
        f = @param "f" : half[64, {window}, {window}, 64]
        a = transpose{{permutation=[0, 3, 1, 2]}}(x)
        b = transpose{{permutation=[0, 3, 1, 2]}}(f)
        p = convolution{{padding={[border] * 4}}}(a, b)
        y = transpose{{permutation=[0, 2, 3, 1]}}(p)
        @return(y)""").compile("gpu")
    x = torch.randint(-1, 2, (batch, 30, 30, 64), dtype=torch.half, device="cuda")
    f = torch.randint(-1, 2, (64, window, window, 64), dtype=torch.half, device="cuda")
    [y] = exe.run({"x": x, "f": f})
    for part in slice(0, 2), slice(batch // 2, batch // 2 + 2), slice(-2, None):
        operands = (it.cpu().double().permute(0, 3, 1, 2) for it in (x[part], f))
        expected = torch.nn.functional.conv2d(*operands, padding=border)
        assert torch.equal(y[part].cpu().double().permute(0, 3, 1, 2), expected)


def test_each_gpu_has_a_target(torch):
    for index in range(torch.cuda.device_count()):
        exe = ingot.parse_onnx(embedding()).compile(f"gpu:{index}")
        assert exe.device == index
        assert exe.run({"ids": np.array([3])})[0].tolist() == TABLE[[3]].tolist()
    with pytest.raises(ingot.Error, match="no GPU number"):
        ingot.resolve_target(f"gpu:{torch.cuda.device_count()}")


def test_memory_that_goes_during_another_capture_leaves_that_whole(torch):
    exe = ingot.parse_text(SQUARES).compile("gpu")
    inputs = {"x": 2 * torch.eye(4096, device="cuda").half()}
    dropped = ingot.parse_text(SQUARES).compile("gpu")
    for _ in range(5):
        # The old graph goes just before the new capture, so that its memory is freed while that is under way.
        old = capture(torch, dropped, inputs)[0]
        exe.run(inputs)
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            old.replay()
            del old
            graph.capture_begin()
            [cube] = exe.run(inputs)
            time.sleep(0.05)
            graph.capture_end()
        graph.replay()
        assert torch.equal(cube, 4 * inputs["x"])
