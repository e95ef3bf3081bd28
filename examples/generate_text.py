"""Streams text from a language model, with one compile for the prompt and for every step after it.

    python examples/generate_text.py HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"

It needs transformers, and PyTorch to export a model that is not ONNX yet.
"""

import argparse
import itertools
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import transformers

import ingot

PAST, PRESENT = "past_key_values", "present"


def export(model_name: str, path: Path) -> None:
    """Writes ONNX with the names that Hugging Face's and onnxruntime-genai's exports have."""
    import torch

    model = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32).eval()

    def flattened(cache: Any) -> list[Any]:
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]

    class Step(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
            cache = transformers.DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            result = self.model(
                ids, attention_mask=mask, position_ids=positions, past_key_values=cache, logits_to_keep=1
            )
            return result.logits, *flattened(cache)

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        past = flattened(model(torch.ones(1, 3, dtype=torch.int64), use_cache=True).past_key_values)
        example = (torch.ones(1, 2, dtype=torch.int64), torch.ones(1, 5, dtype=torch.int64), torch.tensor([[3, 4]]))
        caches = [f"{layer}.{kind}" for layer in range(len(past) // 2) for kind in ("key", "value")]
        axes = {"input_ids": {1: "new"}, "attention_mask": {1: "total"}, "position_ids": {1: "new"}}
        axes |= {f"{PAST}.{name}": {2: "past"} for name in caches}
        outputs = ["logits", *(f"{PRESENT}.{name}" for name in caches)]
        names = {"input_names": list(axes), "output_names": outputs, "dynamic_axes": axes}
        torch.onnx.export(Step().eval(), (*example, *past), str(path), dynamo=False, opset_version=17, **names)


def compile_model(
    model_name: str, onnx_file: Path | None, target: str | None, precision: str | None
) -> ingot.Executable:
    with tempfile.TemporaryDirectory() as scratch:
        if onnx_file is None:
            ready = Path(model_name) / "model.onnx"
            onnx_file = ready if ready.is_file() else Path(scratch) / "model.onnx"
        if not onnx_file.exists():
            print(f"Exporting {model_name} to {onnx_file}", file=sys.stderr)
            export(model_name, onnx_file)
        # Each step then appends to the cache where it lies, in a buffer that doubles when it is full.
        return ingot.parse_onnx(onnx_file).compile(target, precision, tie={f"{PRESENT}.*": f"{PAST}.*"})


def empty_cache(exe: ingot.Executable, head_size: int) -> dict[str, Any]:
    """It starts on the executable's device, so that it stays there."""
    family = exe.target.partition(":")[0]
    cache = {}
    for it in exe.inputs:
        if it.name.startswith(PAST):
            _, heads, _, width = it.dims
            shape = [1, int(heads), 0, width if isinstance(width, int) else head_size]
            cache[it.name] = ingot.empty(shape, it.dtype, family if family in ("cuda", "hip") else "cpu")
    return cache


def generate(exe: ingot.Executable, prompt: Sequence[int], head_size: int) -> Iterator[tuple[int, Any]]:
    """Yields the likeliest next token and all tokens' logits, for as long as the caller asks."""
    cache = empty_cache(exe, head_size)
    new, total = list(prompt), len(prompt)
    while True:
        known = {"input_ids": new, "attention_mask": [1] * total, "position_ids": range(total - len(new), total)}
        inputs = {it.name: np.array([known[it.name]], it.dtype) for it in exe.inputs if it.name in known}
        results = dict(zip([it.name for it in exe.outputs], exe.run(inputs | cache), strict=True))
        cache = {name: results[name.replace(PAST, PRESENT)] for name in cache}
        logits = results["logits"]
        logits = (logits.numpy() if isinstance(logits, ingot.Tensor) else logits)[0, -1]
        new, total = [int(logits.argmax())], total + 1
        yield new[0], logits


def encode(tokenizer: Any, text: str) -> list[int]:
    """A model that is tuned for chat gets the text as a user's message."""
    if not tokenizer.chat_template:
        return list(tokenizer.encode(text))
    chat = [{"role": "user", "content": text}]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a name on Hugging Face, or a folder; one that has a model.onnx is not exported")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate (128)")
    parser.add_argument("--target", help="a GPU if there is one, else cpu")
    parser.add_argument("--precision", choices=["fp32", "fp16", "bf16"])
    parser.add_argument("--onnx", type=Path, help="keep the export in this file, or use it if it exists")
    given = parser.parse_args(arguments)

    config = transformers.AutoConfig.from_pretrained(given.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    prompt = encode(tokenizer, given.prompt)
    room = getattr(config, "max_position_embeddings", sys.maxsize) - len(prompt)
    if not prompt or room < 1 or given.tokens < 1:
        parser.error(f"the prompt has {len(prompt)} tokens and leaves room for {min(room, given.tokens)}")
    ends = {tokenizer.eos_token_id, *np.ravel(getattr(config, "eos_token_id", [])).tolist()}
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    exe = compile_model(given.model, given.onnx, given.target, given.precision)

    streamer, times = transformers.TextStreamer(tokenizer), []
    for token, _ in itertools.islice(generate(exe, prompt, head_size), min(room, given.tokens)):
        times.append(time.perf_counter())
        if token in ends:
            break
        streamer.put(np.array([token]))
    streamer.end()
    if len(times) > 1:
        print(f"{(len(times) - 1) / (times[-1] - times[0]):.1f} tokens/s on {exe.target}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (ingot.Error, OSError) as failure:
        sys.exit(f"error: {failure}")
