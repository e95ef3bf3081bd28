"""The published MiniLM, compiled once, gives ONNX Runtime's outputs for real sentences of every size."""

import time

import numpy as np
import pytest

import ingot
from benchmarks import minilm


@pytest.fixture(scope="module")
def path():
    try:
        minilm.download("tokenizer.json")
        return minilm.download()
    except OSError as reason:
        pytest.skip(f"cannot fetch {minilm.REPOSITORY}: {reason}")


@pytest.fixture(scope="module")
def exe(path):
    return ingot.parse_onnx(path).compile("cpu")


@pytest.fixture(scope="module")
def oracle(path):
    return minilm.onnx_runtime(path, threads=2)


LARGEST = pytest.param(32, 512, marks=pytest.mark.slow)


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (32, 1), (1, 2), (2, 7), (5, 33), (32, 19), (2, 512), LARGEST])
def test_it_matches_onnx_runtime(exe, oracle, batch, length):
    inputs = minilm.sentence_batch(batch, length)
    assert batch == 1 or length == 1 or not inputs["attention_mask"].all()
    np.testing.assert_allclose(exe.run(inputs)[0], oracle.run(None, inputs)[0], rtol=0, atol=minilm.TOLERANCE)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["sm_90a", "gfx942"])
def test_it_runs_in_the_simulator(path, oracle, chip):
    """Also prints how long that takes, which `pytest -rP` shows."""
    inputs = minilm.sentence_batch(1, 16)
    start, start_on_cores = time.perf_counter(), time.process_time()
    result = ingot.parse_onnx(path).compile(f"sim:{chip}").run(inputs)[0]
    seconds, on_cores = time.perf_counter() - start, time.process_time() - start_on_cores
    print(f"sim:{chip} compiles and runs 16 tokens in {seconds:.1f} s, with {on_cores:.1f} s of processor time")
    np.testing.assert_allclose(result, oracle.run(None, inputs)[0], rtol=0, atol=minilm.TOLERANCE)


def test_more_tokens_than_it_has_positions_for_are_refused(exe):
    with pytest.raises(ingot.Error, match="513"):
        exe.run(minilm.sentence_batch(1, 513))
