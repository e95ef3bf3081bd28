"""The names of the memory-bound cases, and their table. It imports no PyTorch."""

import statistics
from collections.abc import Callable
from operator import attrgetter

from .results import Result, cell, print_rows

GROUP = "memory"
ROW_OPS = ("softmax", "rms_norm", "layer_norm", "cross_entropy")
ROW_LENGTHS = (256, 1024, 4096, 16384, 50257, 65536, 151936, 262144)

# After the group comes a function of `memory_kernels`, then its arguments.
NAMES = [
    f"{GROUP}/{name}"
    for name in (
        *(f"{op}/{dtype}/{length}" for op in ROW_OPS for dtype in ("bf16", "fp32") for length in ROW_LENGTHS),
        *(f"fp8/{direction}/{dtype}" for direction in ("to", "from") for dtype in ("bf16", "fp32")),
        *(f"quantize/{scales}/bf16" for scales in ("vector", "block")),
        *(f"window/{op}/{dtype}" for op in ("part", "unpart") for dtype in ("fp16", "fp32")),
        "transpose/fp16",
        *(f"one_row/{dtype}" for dtype in ("bf16", "fp32")),
    )
]

SUMMARIES = {
    "softmax and norms": ROW_OPS[:3],
    **{part: (part,) for part in ("cross_entropy", "fp8", "quantize", "window", "transpose")},
}


def _ratio(numerator: str, denominator: str) -> Callable[[Result], float | None]:
    def ratio(result: Result) -> float | None:
        above, below = attrgetter(numerator, denominator)(result)
        return above / below if above and below else None

    return ratio


_share = _ratio("peer_milliseconds", "milliseconds")
_over_compiled = _ratio("milliseconds", "torch_compile_milliseconds")
_symbolic_over_fixed = _ratio("symbolic_milliseconds", "milliseconds")


def _short(result: Result) -> str:
    return result.name.removeprefix(f"{GROUP}/")


def _figures(results: list[Result], figure: Callable[[Result], float | None]) -> list[tuple[float, str]]:
    """Those of the cases that were right, each with its case's name."""
    return [(value, _short(it)) for it in results if it.status == "ok" and (value := figure(it))]


def _within(results: list[Result], parts: tuple[str, ...]) -> list[Result]:
    return [it for it in results if it.name.split("/")[1] in parts]


def _print_summary(results: list[Result]) -> None:
    print()
    for label, parts in SUMMARIES.items():
        chosen = _within(results, parts)
        if shares := _figures(chosen, _share):
            mean, (least, name) = statistics.geometric_mean(it for it, _ in shares), min(shares)
            print(
                f"{label}, {len(shares)} of {len(chosen)} right: geometric mean {mean:.1%}, least {least:.1%} ({name})"
            )
    one_row = _within(results, ("one_row",))
    large = [it for it in results if it not in one_row]
    for label, figures in (
        ("time over torch.compile's", _figures(large, _over_compiled)),
        ("time with symbolic rows over fixed", _figures(large, _symbolic_over_fixed)),
        ("one row's time over torch.compile's", _figures(one_row, _over_compiled)),
    ):
        if figures:
            worst, name = max(figures)
            print(f"{label}: at worst {worst:.2f} ({name})")


def print_table(results: list[Result]) -> None:
    rows = [[GROUP, "status", "error", "kernels", "us", "stream", "/compile", "symbolic", ""]]
    notes = {""}
    for it in sorted(results, key=lambda it: NAMES.index(it.name)):
        microseconds = it.milliseconds and it.milliseconds * 1e3
        checks = [_short(it), it.status, cell(it.error, ".0e"), cell(it.kernels, "d")]
        ratios = [cell(_share(it), ".1%"), cell(_over_compiled(it), ".2f"), cell(_symbolic_over_fixed(it), ".2f")]
        rows.append([*checks, cell(microseconds, ".1f"), *ratios, "" if it.note in notes else it.note[:80]])
        notes.add(it.note)
    print_rows(rows)
    _print_summary(results)
