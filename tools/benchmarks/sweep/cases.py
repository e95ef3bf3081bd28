"""The sweep's names, and its table."""

import re
import statistics

from ..results import Result, cell, print_rows
from .kinds import KINDS

GROUP = "sweep"
# For each peer: the speed that nearly all cases should reach, and the one that none should miss.
GOALS = {"onnxruntime": (0.8, 0.33), "torch": (0.9, 0.5)}


def kind_of(name: str) -> str:
    return "/".join(name.split("/")[1:3])


def names(seed: int, count: int, asked: list[str]) -> list[str]:
    """`count` cases, dealt out evenly to the kinds, and those of any seed that are `asked` for by name."""
    kinds = list(KINDS)
    drawn = [f"{GROUP}/{kinds[i % len(kinds)]}/{seed}.{i // len(kinds)}" for i in range(count)]
    named = [it for it in asked if re.fullmatch(rf"{GROUP}/\w+/\w+/\d+\.\d+", it) and kind_of(it) in KINDS]
    return sorted({*drawn, *named})


def speed_of(result: Result) -> float:
    """A case that failed or was wrong counts as 0."""
    if result.status != "ok" or not result.milliseconds or not result.peer_milliseconds:
        return 0
    return result.peer_milliseconds / result.milliseconds


def print_table(results: list[Result], peer: str) -> None:
    rows = [["case", "status", "error", "kernels", "compile s", "ms", "peer ms", "speed", ""]]
    for it in sorted(results, key=speed_of):
        checks = [it.status, cell(it.error, ".0e"), cell(it.kernels, "d"), cell(it.compile_seconds, ".1f")]
        times = [cell(it.milliseconds, ".3g"), cell(it.peer_milliseconds, ".3g"), cell(speed_of(it) or None, ".2f")]
        rows.append([it.name, *checks, *times, it.note[:240]])
    print_rows(rows)

    usual, least = GOALS[peer]

    def summary(label: str) -> list[str]:
        speeds = [speed_of(it) for it in results if label in ("all", it.name.split("/")[1])]
        shares = [f"{sum(it >= usual for it in speeds) / len(speeds):.0%}", str(sum(it < least for it in speeds))]
        return [label, str(len(speeds)), *shares, f"{min(speeds):.2f}", f"{statistics.median(speeds):.2f}"]

    families = sorted({it.name.split("/")[1] for it in results})
    heading = [f"against {peer}", "cases", f"at {usual}", f"under {least}", "least", "median"]
    print_rows([heading, *map(summary, [*families, "all"])])
