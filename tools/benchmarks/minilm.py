"""The published ONNX file of all-MiniLM-L6-v2, and sentences for it.

`python -m benchmarks.minilm FILE` writes its graph without the weight matrices, for a machine with no network.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# Where tools/pack puts the graph, within the build.
PACKED_GRAPH = "share/minilm.onnx"
# The most by which an output may differ from ONNX Runtime's.
TOLERANCE = 1e-4

SENTENCES = [
    "The ferry leaves the harbour at seven, unless the fog is too thick.",
    "How do I reset the password of my account?",
    "A compiler turns a program into instructions that a processor can run.",
    "She planted tomatoes, basil and three rows of beans behind the shed.",
    "Interest rates rose by 0.25% in March, the first change in two years.",
    "Thanks!",
    "Preheat the oven, then whisk the eggs with the sugar until they are pale.",
    "The goalkeeper saved two penalties, and the crowd would not go home.",
    "Glaciers carve valleys far more slowly than rivers do, but far wider.",
    "Is the café on Königstraße still open after midnight?",
    "Patients who walked daily recovered sooner than those who stayed in bed.",
]


def download(name: str = "onnx/model.onnx") -> Path:
    return Path(hf_hub_download(REPOSITORY, name, revision=REVISION))


def sentence_batch(batch: int, length: int, sentences: Sequence[str] = SENTENCES) -> dict[str, npt.NDArray[np.int64]]:
    """The first row has `length` tokens of text. Each later one starts a sentence on, is shorter, and is padded."""
    tokenizer = Tokenizer.from_file(str(download("tokenizer.json")))
    tokenizer.no_padding()
    ids, mask = np.zeros((2, batch, length), np.int64)
    for row in range(batch):
        kept = max(1, length - row * length // (batch + 1))
        # The tokenizer adds a token at each end.
        tokenizer.enable_truncation(max(kept, 3))
        text = " ".join(sentences[(row + i) % len(sentences)] for i in range(kept))
        ids[row, :kept] = tokenizer.encode(text).ids[:kept]
        mask[row, :kept] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def onnx_runtime(model: Path | bytes, threads: int) -> Any:
    """Its threads spin while it runs, as they do by default, but not afterwards."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Without VNNI, its default product of bytes saturates, and gives other sums than the file means.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _matrices(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [it for it in model.graph.initializer if len(it.dims) == 2 and it.data_type == onnx.TensorProto.FLOAT]


def seeded_model(build: Path) -> onnx.ModelProto:
    """The published graph, biases and norms, with random matrices."""
    packed = build / PACKED_GRAPH
    model = onnx.load(packed if packed.exists() else download())
    random = np.random.default_rng(0)
    for matrix in _matrices(model):
        matrix.raw_data = (random.standard_normal(tuple(matrix.dims), np.float32) * np.float32(0.04)).tobytes()
    return model


def write_emptied_model(path: str) -> None:
    model = onnx.load(download())
    for matrix in _matrices(model):
        matrix.ClearField("raw_data")
    onnx.save(model, path)


if __name__ == "__main__":
    write_emptied_model(sys.argv[1])
