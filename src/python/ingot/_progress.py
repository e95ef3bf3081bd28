"""Progress on a long compile, for a person at a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.0
_CLEAR_LINE = "\r\033[K"


@contextlib.contextmanager
def kernel_progress() -> Iterator[Callable[[int, int], None] | None]:
    """Gives what to tell of the kernels that are built, or None if standard error is no terminal. It leaves no text."""
    stream, start, is_shown = sys.stderr, time.monotonic(), False

    def show(done: int, total: int) -> None:
        nonlocal is_shown
        if time.monotonic() - start >= _QUIET_SECONDS:
            is_shown = True
            print(f"{_CLEAR_LINE}Ingot is building kernels: {done} of {total}", end="", file=stream, flush=True)

    try:
        is_terminal = stream.isatty()
    except (AttributeError, ValueError):
        # It may be None, closed, or a logger's stand-in.
        is_terminal = False
    try:
        yield show if is_terminal else None
    finally:
        if is_shown:
            print(_CLEAR_LINE, end="", file=stream, flush=True)
