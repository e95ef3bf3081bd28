"""Executables in other processes and on other GPUs, and the Ray example."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from onnx import TensorProto, helper

import ingot
from api_models import check_classifier, classifier, compiled, sample, serialize

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "build/python"), str(ROOT / "examples")])}


@pytest.mark.parametrize("where", ["cpu", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_pickle_runs_in_another_process(where):
    exe, x = compiled(classifier(), where), sample(5)
    exe.run({"x": x})
    worker = "import pickle, sys; exe, x = pickle.load(sys.stdin.buffer); pickle.dump(exe.run(x), sys.stdout.buffer)"
    sent = pickle.dumps((exe, {"x": x}))
    done = subprocess.run([sys.executable, "-c", worker], input=sent, env=ENVIRONMENT, capture_output=True, check=True)
    check_classifier(pickle.loads(done.stdout), x)


def test_a_pickle_keeps_the_description_and_the_index_and_needs_no_gpu():
    exe = compiled(classifier(), "cuda:sm_80").to(3)
    for twin in (pickle.loads(pickle.dumps(exe)), copy.deepcopy(exe)):
        assert (twin.device, twin.inputs, twin.kernels, twin.metadata) == (3, exe.inputs, exe.kernels, exe.metadata)
    assert compiled(classifier(), "cuda:sm_80").device == 0


@pytest.mark.parametrize(("where", "index"), [("cpu", 1), ("cuda:sm_80", -1), ("cuda:sm_80", 2**40), ("cpu", "0")])
def test_an_impossible_index_is_refused(where, index):
    with pytest.raises(ingot.Error, match="device"):
        compiled(classifier(), where).to(index).run({"x": sample(1)})


@pytest.mark.gpu
def test_it_runs_on_each_gpu_and_refuses_one_past_the_last():
    count = pytest.importorskip("torch").cuda.device_count()
    exe, x = compiled(classifier(), "gpu"), sample(3)
    for index in range(count):
        check_classifier(exe.to(index).run({"x": x}), x)
    with pytest.raises(ingot.Error, match=str(count)):
        exe.to(count).run({"x": x})


# The example as it is, but for an actor that is killed once, in the middle of its third batch.
WITH_A_KILL = """
import os, pathlib, signal, sys
import ray
import embed_with_ray

class Mortal(embed_with_ray.Embedder):
    batches = 0
    def __call__(self, batch):
        result = super().__call__(batch)
        self.batches += 1
        if self.batches == 3 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result

killed = pathlib.Path("killed").resolve()
embed_with_ray.Embedder = Mortal
ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=100_000_000)
try:
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    embed_with_ray.main(sys.argv[1:])
finally:
    ray.shutdown()
"""


def save_encoder(folder, table):
    """Its hidden state is the hyperbolic tangent of a row of the table. Token i is the word `wi`."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("Tanh", ["rows"], ["state"]),
    ]
    inputs = [(name, TensorProto.INT64, ["batch", "seq"]) for name in ("input_ids", "attention_mask")]
    (folder / "onnx").mkdir(parents=True)
    (folder / "onnx/model.onnx").write_bytes(serialize(nodes, inputs, ["state"], [("table", table)]))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(len(table))}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))


def test_the_ray_example_loses_no_row_when_a_worker_is_killed(tmp_path):
    pytest.importorskip("ray")
    parquet = pytest.importorskip("pyarrow.parquet")
    table = np.random.default_rng(0).standard_normal((300, 8), np.float32)
    save_encoder(tmp_path / "model", table)
    lines = {" ".join(f"w{token}" for token in range(i, i + 1 + i % 5)): range(i, i + 1 + i % 5) for i in range(240)}
    (tmp_path / "texts").mkdir()
    for part in range(6):
        (tmp_path / f"texts/{part}.txt").write_text("\n".join(list(lines)[part::6]))

    # The cluster keeps to the loopback address and reports nothing. Without this file in its home, it would still ask
    # the cloud providers' metadata services where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    quiet = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    flags = ["--model", "model", "--target", "cpu", "--batch-size", "8", "--cpus", "1"]
    command = [sys.executable, "-c", WITH_A_KILL, "texts", tmp_path / "embeddings", *flags]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT | quiet, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-5000:]
    assert (tmp_path / "killed").exists()

    rows = parquet.read_table(tmp_path / "embeddings", columns=["text", "embedding"]).to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(lines)
    for row in rows:
        total = np.tanh(table[lines[row["text"]]]).sum(0)
        np.testing.assert_allclose(row["embedding"], total / np.linalg.norm(total), atol=1e-5)
