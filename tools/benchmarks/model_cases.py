"""The whole models that are timed against torch.compile, and their table."""

import statistics

from .results import Result, cell, print_rows
from .zoo import cases as zoo

GROUP = "model"
# For each case, the function that builds its network, and its arguments.
TUNED: dict[str, tuple[str, tuple[int, ...]]] = {
    "bert/b1": ("networks.bert", (1,)),
    "bert/b32": ("networks.bert", (32,)),
    "resnet50/b1": ("networks.resnet50", (1,)),
    "resnet50/b32": ("networks.resnet50", (32,)),
    "resnet50/b64": ("networks.resnet50", (64,)),
    "vit/b1": ("networks.vit", (1,)),
    "vit/b64": ("networks.vit", (64,)),
    "sam/b1": ("networks.sam", ()),
    "llama/prompt": ("llama.prompt", ()),
    "llama/token": ("llama.token", ()),
}
OTHERS: dict[str, tuple[str, tuple[int, ...]]] = {
    "whisper/b1": ("networks.whisper", (1,)),
    "convnext/b32": ("networks.convnext", (32,)),
    "swin/b32": ("networks.swin", (32,)),
    "gpt2/b4": ("networks.gpt2", (4,)),
}
# As by PyTorch's default, the peer's convolutions use TF32 in these, and its matrix products do not.
FLOAT32 = {"fp32/bert/b32": "bert/b32", "fp32/resnet50/b64": "resnet50/b64", "tf32/resnet50/b64": "resnet50/b64"}
CASES = {f"{GROUP}/{name}": (*builder, "fp16") for name, builder in (TUNED | OTHERS).items()}
CASES |= {f"{GROUP}/{name}": (*TUNED[model], name.partition("/")[0]) for name, model in FLOAT32.items()}
# It has several results, each against Ingot itself.
SERVING = f"{GROUP}/serving"
# A faster case counts as this in the mean.
HIGHEST_RATIO = 2


def speed_of(result: Result) -> float | None:
    """Against the faster of the two peers."""
    peers = [it for it in (result.peer_milliseconds, result.torch_compile_milliseconds) if it]
    return min(peers) / result.milliseconds if peers and result.milliseconds else None


def print_table(results: list[Result]) -> None:
    rows = [["case", "status", "error", "peer's", "kernels", "ms", "eager", "compiled", "speed"]]
    rows[0] += ["cold s", "peer's s", "MB", "eager MB", ""]
    for it in results:
        cold = None if it.compile_seconds is None else it.compile_seconds + (it.load_seconds or 0)
        rows.append(
            [
                *(it.name, it.status, cell(it.error, ".1e"), cell(it.peer_error, ".1e"), cell(it.kernels, "d")),
                *(cell(ms, ".4g") for ms in (it.milliseconds, it.peer_milliseconds, it.torch_compile_milliseconds)),
                *(cell(speed_of(it), ".2f"), cell(cold, ".1f"), cell(it.torch_compile_seconds, ".0f")),
                *(cell(it.megabytes, ".0f"), cell(it.peer_megabytes, ".0f"), it.note[:160]),
            ]
        )
    print_rows(rows)
    for label, names in (("tuned on", TUNED), ("not tuned on", OTHERS), ("of the zoo", zoo.CASES)):
        speeds = [speed_of(it) for it in results if it.name.removeprefix(f"{GROUP}/") in names]
        if len(known := [it for it in speeds if it is not None]) > 1:
            mean = statistics.geometric_mean(min(it, HIGHEST_RATIO) for it in known)
            print(f"models {label}: {mean:.2f} in the geometric mean of {len(known)}, at least {min(known):.2f}")
