"""Which weights the option `freeze` may copy, and for how long a copy is true.

A tensor's version counter misses many writes: those through `.data`, those of fused optimisers and batch norm, and all
under `inference_mode`. But each writer must ask the storage for a mutable pointer, and a copy-on-write storage stops
being one when it is asked. If nothing else shares its memory, that copies nothing and keeps the address.

That holds on the CPU only. The replay of a CUDA graph writes, and runs a captured call, with no code on the host; and
PyTorch may refuse to capture an op that reads a copy-on-write storage.
"""

import contextlib
import itertools
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch._C import _is_cow_tensor, _storage_address

T = TypeVar("T")


class _Watch:
    """A stretch of time in which nobody has had a way to write one storage."""

    def __init__(self, weight: Any, is_first: bool) -> None:
        torch._lazy_clone(weight)
        self.version = _version_of(weight)
        self.is_first = is_first
        self.users: weakref.WeakSet[Frozen[Any]] = weakref.WeakSet()
        self.end = weakref.finalize(weight.untyped_storage(), self._tell_users)

    def _tell_users(self) -> None:
        for user in list(self.users):
            user.forget(self)


# None for a storage that may change unseen. Graphs share these, as they share the storage's one bit of state.
_watches: weakref.WeakKeyDictionary[Any, _Watch | None] = weakref.WeakKeyDictionary()
_watches_lock = threading.Lock()


def _version_of(weight: Any) -> int:
    return 0 if weight.is_inference() else int(weight._version)


def _is_sole_owner(weight: Any) -> bool:
    """False if an array, a file, another process or another library may have a pointer to its memory already."""
    storage = weight.untyped_storage()
    # PyTorch fixes the size of memory that it borrows, or lends to NumPy. DLPack holds a reference to a tensor.
    is_own = storage.resizable() and not storage.is_shared() and not _is_cow_tensor(weight)
    return bool(is_own and weight._use_count() == 1 and torch._C._storage_Use_Count(storage._cdata) == 2)


def _watch_of(weight: Any) -> _Watch | None:
    storage = weight.untyped_storage()
    if storage not in _watches:
        _watches[storage] = _start_watch(weight, is_first=True)
    elif (last := _watches[storage]) is not None and not _is_cow_tensor(weight):
        last.end()
        # One in-place op, as in loading a checkpoint, is worth a compile. A weight that keeps changing is not, and
        # whoever took a pointer for any other reason may still have it.
        is_loaded = last.is_first and last.version != _version_of(weight)
        _watches[storage] = _start_watch(weight, is_first=False) if is_loaded else None
    return _watches[storage]


def _start_watch(weight: Any, is_first: bool) -> _Watch | None:
    # Only its allocator knows that memory cannot be made copy-on-write, as pinned memory cannot.
    with contextlib.suppress(RuntimeError):
        if _is_sole_owner(weight):
            return _Watch(weight, is_first)
    return None


class Frozen(Generic[T]):
    """What was compiled from one graph's weights. Models of one class share the graph, and each has its own."""

    def __init__(self, positions: Sequence[int]) -> None:
        self._positions = positions
        self._known: dict[tuple[tuple[int, _Watch, int], ...], T] = {}
        # The last call's storages and offsets, which of them are watched, and its result.
        self._shortcut: tuple[object, list[bool], T] | None = None
        self._last_watches: dict[int, _Watch] = {}
        self._changes: Counter[int] = Counter()

    def find(self, inputs: Sequence[Any], compile_with: Callable[[Mapping[int, Any]], T]) -> T:
        """`compile_with` takes the constants by their positions among the inputs."""
        weights = [inputs[i] for i in self._positions]
        places = (list(map(_storage_address, weights)), list(map(torch.Tensor.storage_offset, weights)))
        if (shortcut := self._shortcut) is not None:
            last_places, is_watched, found = shortcut
            if places == last_places and all(map(_is_cow_tensor, itertools.compress(weights, is_watched))):
                return found

        is_first_call = not self._known and not self._last_watches
        with _watches_lock:
            watches = self._watch(inputs)
        if is_first_call and (shared := len(weights) - len(watches)):
            warnings.warn(
                f"Ingot leaves {shared} of {len(weights)} weights unfrozen: a file, an array or another tensor may "
                "share their memory. To freeze such a weight, set weight.data = weight.data.clone()",
                stacklevel=2,
            )
        state = tuple((i, watch, inputs[i].storage_offset()) for i, watch in watches.items())
        if (result := self._known.get(state)) is None:
            result = self._known[state] = compile_with({i: inputs[i] for i in watches})
            for watch in watches.values():
                watch.users.add(self)
        self._shortcut = (places, [i in watches for i in self._positions], result)
        return result

    def forget(self, ended: _Watch) -> None:
        self._shortcut = None
        for state in list(self._known):
            if any(watch is ended for _, watch, _ in state):
                self._known.pop(state, None)

    def _watch(self, inputs: Sequence[Any]) -> dict[int, _Watch]:
        """A model that keeps replacing one of its tensors with a new one must not compile each time."""
        watches = {i: watch for i in self._positions if self._changes[i] < 2 and (watch := _watch_of(inputs[i]))}
        if any(watches.get(i) is watch for i, watch in self._last_watches.items()):
            self._changes.update(i for i, watch in self._last_watches.items() if not watch.end.alive)
        self._last_watches = {i: watch for i, watch in watches.items() if self._changes[i] < 2}
        return self._last_watches
