"""Continuous batching over a paged cache, on one compile: requests come and go, and each step is one call.

    python examples/serve_requests.py HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?" "Name three rivers."

It needs transformers and PyTorch.
"""

import argparse
import math
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers

import ingot
from generate_text import encode
from sampling import Sampling, sample

PAGE = 16
TOP_K = 64


def paged_attention(layer: Any, query: Any, key: Any, value: Any, _: None, *, step: Any, **settings: Any) -> Any:
    """Writes the new keys and values into the layer's pools, and attends to the pages of all requests as one list."""
    if any(settings.get(name) is not None for name in ("softcap", "s_aux")):
        raise ingot.Error("this example has no soft cap and no sinks")
    pages, first, own, pools = step
    slots = pages[own // PAGE] * PAGE + own % PAGE
    cached = []
    for pool, new in zip(pools[layer.layer_idx], (key, value), strict=True):
        pool.flatten(0, 1).index_copy_(0, slots, new[0].transpose(0, 1))
        cached.append(pool[pages].flatten(0, 1).transpose(0, 1)[None])
    if window := settings.get("sliding_window"):
        first = torch.maximum(first, own - window + 1)
    keys = torch.arange(pages.shape[0] * PAGE)
    visible = (keys >= first[:, None]) & (keys <= own[:, None])
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(query, *cached, visible, scale=settings.get("scaling"), enable_gqa=True).transpose(1, 2), None


class Step(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: Any, positions: Any, first: Any, pages: Any, wanted: Any, seen: Any, settings: Any, pools: Any
    ) -> Any:
        """A token's request has its keys from `first` on in the list of `pages`. Gives what follows the `wanted`."""
        step = (pages, first, first + positions, pools)
        result = self.model(ids[None], position_ids=positions[None], logits_to_keep=wanted, use_cache=False, step=step)
        return sample(result.logits[0], seen, settings, TOP_K)


def compile_model(name: str, pages: int, target: str | None, dtype: Any = torch.float32) -> ingot.Executable:
    transformers.AttentionInterface.register("paged", paged_attention)
    transformers.AttentionMaskInterface.register("paged", lambda *_, **__: None)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype, attn_implementation="paged").eval()
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    pools = [
        [torch.empty(pages, PAGE, heads, size, dtype=dtype) for _ in "kv"] for _ in range(config.num_hidden_layers)
    ]
    lists = [torch.zeros(length, dtype=torch.int64) for length in (5, 5, 5, 3, 2)]
    lists += [torch.zeros(2, 7, dtype=torch.int64), torch.ones(2, 5)]
    tokens, listed, requests = ({0: torch.export.Dim(it, min=1)} for it in ("tokens", "listed", "requests"))
    seen = requests | {1: torch.export.Dim("longest", min=1)}
    sizes = (tokens, tokens, tokens, listed, requests, seen, requests, [[None, None]] * len(pools))
    with torch.no_grad():
        exported = torch.export.export(Step(model), (*lists, pools), dynamic_shapes=sizes)
    return ingot.from_torch(exported).compile(target, tie={"*.new": "*"})


@dataclass
class Request:
    prompt: list[int]
    most: int
    sampling: Sampling = field(default_factory=Sampling)
    seed: int = 0
    answer: list[int] = field(default_factory=list)
    pages: list[int] = field(default_factory=list)
    cached: int = 0

    def __post_init__(self) -> None:
        if self.sampling.top_k > TOP_K:
            raise ValueError(f"top_k is {self.sampling.top_k}, but this example compiles for up to {TOP_K}")

    def settings(self) -> list[float]:
        """A token's random number does not depend on the other requests."""
        return self.sampling.row(random.Random(f"{self.seed} {len(self.answer)}").random())

    def pages_needed(self) -> int:
        return math.ceil((len(self.prompt) + self.most) / PAGE)


def serve(exe: ingot.Executable, requests: Iterable[Request], ends: set[int], budget: int = 256) -> Iterator[Request]:
    """Yields each request when it is done. A step takes up to `budget` tokens, so a long prompt goes in chunks."""
    device = exe.target.partition(":")[0] if exe.target.startswith(("cuda", "hip")) else "cpu"
    tied = [it for it in exe.inputs if it.name in exe.ties.values()]
    pools = {it.name: ingot.empty([int(size) for size in it.dims], it.dtype, device) for it in tied}
    free = list(range(int(tied[0].dims[0])))
    waiting, running = deque(requests), list[Request]()
    while waiting or running:
        while waiting and waiting[0].pages_needed() <= len(free):
            running.append(waiting.popleft())
            running[-1].pages = [free.pop() for _ in range(running[-1].pages_needed())]
        if not running:
            raise ingot.Error(f"a request needs {waiting[0].pages_needed()} pages, and there are only {len(free)}")

        lists: dict[str, list[int]] = {name: [] for name in ("ids", "positions", "first", "pages", "wanted")}
        served = []
        for request in running:
            if new := (request.prompt + request.answer)[request.cached :][: budget - len(lists["ids"])]:
                lists["ids"] += new
                lists["positions"] += range(request.cached, request.cached + len(new))
                lists["first"] += [PAGE * len(lists["pages"])] * len(new)
                request.cached += len(new)
                lists["pages"] += request.pages[: math.ceil(request.cached / PAGE)]
                lists["wanted"].append(len(lists["ids"]) - 1)
                served.append(request)
        inputs = {name: np.array(values, np.int64) for name, values in lists.items()}
        texts = [it.prompt + it.answer for it in served]
        longest = max(map(len, texts))
        inputs["seen"] = np.array([np.resize(it, longest) for it in texts], np.int64)
        tokens = exe.run(inputs | {"settings": np.array([it.settings() for it in served], np.float32)} | pools)[0]

        for request, token in zip(served, tokens.numpy() if isinstance(tokens, ingot.Tensor) else tokens, strict=True):
            if request.cached >= len(request.prompt):
                request.answer.append(int(token))
                if token in ends or len(request.answer) == request.most:
                    running = [other for other in running if other is not request]
                    free += request.pages
                    yield request


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    parser.add_argument("prompts", nargs="+")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate for each prompt (64)")
    parser.add_argument("--pages", type=int, default=128, help=f"the cache's pages of {PAGE} tokens (128)")
    parser.add_argument("--target", help="a GPU if there is one, else cpu")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    for name, usual in vars(Sampling()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(usual), default=usual, help=f"({usual})")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)

    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    how = Sampling(given.temperature, given.top_k, given.top_p, given.repetition_penalty)
    requests = [Request(encode(tokenizer, it), given.tokens, how, given.seed + i) for i, it in enumerate(given.prompts)]
    if min(given.tokens, given.pages, *(len(it.prompt) for it in requests)) < 1:
        parser.error("the prompts must not be empty, and --tokens and --pages must be positive")
    exe = compile_model(given.model, given.pages, given.target, getattr(torch, given.dtype))
    for request in serve(exe, requests, {tokenizer.eos_token_id}):
        print(f"> {given.prompts[requests.index(request)]}\n{tokenizer.decode(request.answer, True)}\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (ingot.Error, OSError, ValueError) as failure:
        sys.exit(f"error: {failure}")
