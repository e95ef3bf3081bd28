"""The models that are timed through `torch.compile(backend="ingot")`, and their means."""

import statistics

from .results import Result

GROUP = "backend"
DECODER_BATCHES = (1, 8, 32, 128)
# For each case, its function in `backend_models`, and that one's arguments.
_CASES: dict[str, tuple[str, tuple[object, ...]]] = {
    **{f"stock/{name}/b{batch}": (name, (batch,)) for name in ("bert", "resnet50") for batch in (1, 32)},
    "stock/vit/b8": ("vit", (8,)),
    "stock/gpt2/b4": ("gpt2", (4,)),
    **{f"decoder/b{batch}": ("decoder_step", (batch,)) for batch in DECODER_BATCHES},
    "decoder/prompt": ("decoder_prompt", ()),
    **{
        f"experts/{family}/{batch}x{tokens}": ("experts", (family, batch, tokens))
        for family in ("qwen3", "mixtral")
        for batch, tokens in ((1, 1), (32, 1), (1, 2048))
    },
    "generate": ("generate", ()),
}
CASES = {f"{GROUP}/{name}": builder for name, builder in _CASES.items()}
# These have no peer to compile. Each gives its batch.
REQUESTS = {f"{GROUP}/llama8b/b{batch}": batch for batch in (1, 8, 64)}
TOKEN = f"{GROUP}/llama1b"


def print_means(results: list[Result]) -> None:
    for kind in ("stock", "decoder", "experts"):
        speeds = [
            it.peer_milliseconds / it.milliseconds
            for it in results
            if it.name.startswith(f"{GROUP}/{kind}/") and it.peer_milliseconds and it.milliseconds
        ]
        if len(speeds) > 1:
            mean = statistics.geometric_mean(speeds)
            print(f"{GROUP}/{kind}: {mean:.2f} in the geometric mean of {len(speeds)}, at least {min(speeds):.2f}")
