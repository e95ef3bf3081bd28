"""What a test or benchmark found, and how it is printed."""

import traceback
from collections import defaultdict
from dataclasses import dataclass, field

import ingot


@dataclass
class ProfileLine:
    """All launches of one kernel."""

    kernel: str
    launches: int
    microseconds: float
    gigabytes_per_second: float
    teraflops: float


@dataclass
class Result:
    """`status` is ok, WRONG for an error beyond the tolerance, or FAILED. Times are medians."""

    name: str
    status: str = "ok"
    note: str = ""
    log: str = ""
    error: float | None = None
    peer_error: float | None = None
    kernels: int | None = None
    compile_seconds: float | None = None
    load_seconds: float | None = None
    milliseconds: float | None = None
    peer_milliseconds: float | None = None
    uncaptured_milliseconds: float | None = None
    symbolic_milliseconds: float | None = None
    torch_compile_milliseconds: float | None = None
    torch_compile_seconds: float | None = None
    megabytes: float | None = None
    peer_megabytes: float | None = None
    profile: list[ProfileLine] = field(default_factory=list)
    peer_profile: list[ProfileLine] = field(default_factory=list)

    def fail(self, reason: Exception) -> "Result":
        self.status = "FAILED"
        self.note = f"{type(reason).__name__}: {' '.join(str(reason).split())}"
        self.log = "".join(traceback.format_exception(reason))
        return self


def summarise_profile(timings: list[ingot.KernelTiming]) -> list[ProfileLine]:
    """Joins the launches that fuse the same ops and do the same work, and puts the slowest first."""
    groups = defaultdict(list)
    for timing in timings:
        if timing.seconds > 0:
            groups[timing.kernel.family, *timing.kernel.ops, timing.bytes, timing.flops].append(timing)
    lines = []
    for group in groups.values():
        first, seconds = group[0], sum(timing.seconds for timing in group)
        rate = len(group) / seconds
        label = f"{first.kernel.name} ({first.bytes / 1e6:.1f} MB, {first.flops / 1e9:.2f} GFLOP)"
        lines.append(ProfileLine(label, len(group), seconds * 1e6, first.bytes * rate / 1e9, first.flops * rate / 1e12))
    return sorted(lines, key=lambda line: -line.microseconds)


def print_profile(result: Result, most_lines: int) -> None:
    print(f"\n{result.name}: {sum(line.microseconds for line in result.profile):.0f} us in kernels")
    for line in result.profile[:most_lines]:
        print(
            f"{line.microseconds:8.1f} us {line.launches:3}x {line.gigabytes_per_second:5.0f} GB/s "
            f"{line.teraflops:5.1f} TFLOP/s {line.kernel}"
        )
    for line in result.peer_profile[:most_lines]:
        print(f"{line.microseconds:8.1f} us {line.launches:3}x of the peer: {line.kernel}")


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def print_table(results: list[Result]) -> None:
    rows = [["case", "status", "error", "peer's", "kernels", "compile s", "load s", "ms", "peer ms", "speed", ""]]
    for it in results:
        speed = it.peer_milliseconds / it.milliseconds if it.peer_milliseconds and it.milliseconds else None
        errors = [cell(it.error, ".1e"), cell(it.peer_error, ".1e")]
        build = [cell(it.kernels, "d"), cell(it.compile_seconds, ".1f"), cell(it.load_seconds, ".1f")]
        times = [cell(it.milliseconds, ".4g"), cell(it.peer_milliseconds, ".4g"), cell(speed, ".2f")]
        rows.append([it.name, it.status, *errors, *build, *times, it.note[:160]])
    print_rows(rows)


def print_rows(rows: list[list[str]]) -> None:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    print()
    for row in rows:
        print(" ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())
