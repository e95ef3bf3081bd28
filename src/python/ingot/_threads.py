"""How many threads Ingot uses."""

from . import _checks, _native


def set_threads(count: int) -> None:
    """Sets how many threads, the calling one included, share a CPU kernel, a compile or a load.

    It holds for the whole process and those that it forks, and may be called at any time.
    """
    _native.set_threads(_checks.size(count, "the number of threads"))


def get_threads() -> int:
    """What `set_threads` has set, else INGOT_NUM_THREADS, else the number of cores that the process may use."""
    return _native.get_threads()
