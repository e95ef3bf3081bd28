"""Progress on a long compile, for a person at a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.0
_CLEAR_LINE = "\r\033[K"
_BAR_WIDTH = 20

Report = Callable[[int, int], None]


@contextlib.contextmanager
def compile_progress() -> Iterator[tuple[Report, Report] | tuple[None, None]]:
    """What to tell of built kernels and of calibration's samples, if standard error is a terminal. No text stays."""
    stream, start, is_shown = sys.stderr, time.monotonic(), False

    def show(text: str) -> None:
        nonlocal is_shown
        is_shown = True
        print(f"{_CLEAR_LINE}Ingot is {text}", end="", file=stream, flush=True)

    def kernels(done: int, total: int) -> None:
        if time.monotonic() - start >= _QUIET_SECONDS:
            show(f"building kernels: {done} of {total}")

    # It shows at once, since the first sample waits for a compile of its own.
    def samples(done: int, total: int) -> None:
        show(f"calibrating: [{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] {100 * done // total}%")

    try:
        is_terminal = stream.isatty()
    except (AttributeError, ValueError):
        # It may be None, closed, or a logger's stand-in.
        is_terminal = False
    try:
        yield (kernels, samples) if is_terminal else (None, None)
    finally:
        if is_shown:
            print(_CLEAR_LINE, end="", file=stream, flush=True)
