"""Embeds each line of a folder of text with Ray Data. The model is compiled once, and every actor gets a copy.

    python examples/embed_with_ray.py texts/ embeddings/

It needs ray[data], tokenizers and huggingface_hub. It joins the cluster that RAY_ADDRESS names, or starts a local one.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import ray
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import ingot


class Embedder:
    """One actor. Ray shows it only its own GPU, which is therefore device 0."""

    def __init__(self, exe: ingot.Executable, tokenizer: Tokenizer) -> None:
        self.exe = exe
        self.tokenizer = tokenizer

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        encoded = self.tokenizer.encode_batch(list(batch["text"]))
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        inputs = {
            it.name: np.array([getattr(row, fields[it.name]) for row in encoded], it.dtype) for it in self.exe.inputs
        }
        sums = np.einsum("btc,bt->bc", self.exe.run(inputs)[0], inputs["attention_mask"]).astype(np.float32)
        return batch | {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def load_model(model: str, target: str, longest: int) -> tuple[ingot.Executable, Tokenizer]:
    def find(name: str) -> str:
        return str(Path(model) / name) if Path(model).is_dir() else str(hf_hub_download(model, name))

    tokenizer = Tokenizer.from_file(find("tokenizer.json"))
    tokenizer.enable_truncation(longest)
    tokenizer.enable_padding()
    return ingot.parse_onnx(find("onnx/model.onnx")).compile(target), tokenizer


def embed(texts: str, output: str, exe: ingot.Executable, tokenizer: Tokenizer, batch_size: int, cpus: int) -> None:
    """Ray restarts an actor that dies, and gives its unfinished batches to another, so no row is lost."""
    on_gpu = exe.target.startswith(("cuda", "hip"))
    cluster = ray.cluster_resources()
    # One CPU is left to read and write.
    actors = int(cluster.get("GPU", 0)) if on_gpu else max(1, int(cluster["CPU"] - 1) // cpus)
    if actors == 0:
        raise ingot.Error(f"the target is {exe.target}, but the cluster has no GPU")
    share = {"num_gpus": 1} if on_gpu else {"num_cpus": min(cpus, cluster["CPU"] - 1)}
    ray.data.read_text(texts, include_paths=True).map_batches(
        Embedder,
        fn_constructor_args=(exe, tokenizer),
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(size=actors),
        max_restarts=-1,
        max_task_retries=-1,
        **share,
    ).write_parquet(output, mode="error")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", help="a folder of text files")
    parser.add_argument("output", help="a new folder for Parquet files of path, text and embedding")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="has onnx/model.onnx and tokenizer.json")
    parser.add_argument("--target", help="the workers' chip, such as cuda:sm_90a; by default this machine's")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--longest", type=int, default=256, help="the tokens after which a line is cut (256)")
    parser.add_argument("--cpus", type=int, default=4, help="for each actor, where there is no GPU (4)")
    given = parser.parse_args(arguments)

    exe, tokenizer = load_model(given.model, ingot.resolve_target(given.target), given.longest)
    ray.init(ignore_reinit_error=True)
    embed(given.texts, given.output, exe, tokenizer, given.batch_size, given.cpus)


if __name__ == "__main__":
    try:
        main()
    except (ingot.Error, OSError, ValueError) as failure:
        sys.exit(f"error: {failure}")
