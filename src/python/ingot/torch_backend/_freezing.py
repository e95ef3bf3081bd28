"""Which weights the option `freeze` may copy, and for how long a copy is true.

A tensor's version counter misses many writes: those through `.data`, those of fused optimisers and batch norm, and all
under `inference_mode`. But each writer must ask the storage for a mutable pointer, and a copy-on-write storage stops
being one when it is asked. If nothing else shares its memory, that copies nothing and keeps the address.

The replay of a CUDA graph runs no code on the host. Its capture asks for the pointers, though, so a watch is sound if
no graph was there when it began. A call that is itself captured takes no copy, as nothing would check that at a replay.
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

from ._cuda_graphs import has_captured_graphs
from ._list_writes import reveal_list_writes

T = TypeVar("T")


class _Watch:
    """A stretch of time in which nobody has had a way to write one storage."""

    def __init__(self, weight: Any, is_first: bool) -> None:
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


def _end_watches_on_gpus(_: object) -> None:
    with _watches_lock:
        for storage, watch in list(_watches.items()):
            if watch is not None and storage.device.type != "cpu":
                storage.data_ptr()


# A release that refuses to capture an op that reads a copy-on-write storage has this hook too.
if hasattr(torch.cuda.graphs, "register_graph_capture_start_hook"):
    torch.cuda.graphs.register_graph_capture_start_hook(_end_watches_on_gpus)


def _version_of(weight: Any) -> int:
    return 0 if weight.is_inference() else int(weight._version)


def _is_sole_owner(weight: Any) -> bool:
    """False if an array, a file, another process or another library may have a pointer to its memory already."""
    storage = weight.untyped_storage()
    # PyTorch fixes the size of memory that it borrows, or lends to NumPy. DLPack holds a reference to a tensor.
    # It calls all of a GPU's memory shared. What another process really has cannot be made copy-on-write.
    is_own = storage.resizable() and not (weight.is_cpu and storage.is_shared()) and not _is_cow_tensor(weight)
    return bool(is_own and weight._use_count() == 1 and torch._C._storage_Use_Count(storage._cdata) == 2)


def _is_new_or_changed(weight: Any) -> bool:
    storage = weight.untyped_storage()
    return storage not in _watches or (_watches[storage] is not None and not _is_cow_tensor(weight))


def _watch_of(weight: Any, may_start: bool) -> _Watch | None:
    storage = weight.untyped_storage()
    if storage not in _watches:
        _watches[storage] = _start_watch(weight, is_first=True) if may_start else None
    elif (last := _watches[storage]) is not None and not _is_cow_tensor(weight):
        last.end()
        # One in-place op, as in loading a checkpoint, is worth a compile. A weight that keeps changing is not, and
        # whoever took a pointer for any other reason may still have it.
        is_loaded = last.is_first and last.version != _version_of(weight)
        _watches[storage] = _start_watch(weight, is_first=False) if is_loaded and may_start else None
    return _watches[storage]


def _start_watch(weight: Any, is_first: bool) -> _Watch | None:
    if not _is_sole_owner(weight):
        return None
    if weight.is_cuda:
        reveal_list_writes()
    # Only its allocator knows that memory cannot be made copy-on-write, as pinned memory cannot.
    with contextlib.suppress(RuntimeError):
        torch._lazy_clone(weight)
    return _Watch(weight, is_first) if _is_cow_tensor(weight) else None


_SHARED = (
    "a file, an array or another tensor may share their memory. "
    "To freeze such a weight, set weight.data = weight.data.clone()"
)
_REPLAYED = "the replay of a CUDA graph could write them unseen. To freeze them, call the model before any capture"
_CAPTURED = "this call is captured in a CUDA graph, whose replay must see a change to them"


def _warn(unfrozen: int, weights: int, reason: str) -> None:
    warnings.warn(f"Ingot leaves {unfrozen} of {weights} weights unfrozen: {reason}", stacklevel=3)


class Frozen(Generic[T]):
    """What was compiled from one graph's weights. Models of one class share the graph, and each has its own."""

    def __init__(self, positions: Sequence[int], is_on_gpu: bool) -> None:
        self._positions = positions
        self._is_on_gpu = is_on_gpu
        self._known: dict[tuple[tuple[int, _Watch, int], ...], T] = {}
        # The last call's storages and offsets, which of them are watched, and its result.
        self._shortcut: tuple[object, list[bool], T] | None = None
        self._last_watches: dict[int, _Watch] = {}
        self._changes: Counter[int] = Counter()

    def find(self, inputs: Sequence[Any], compile_with: Callable[[Mapping[int, Any]], T]) -> T:
        """`compile_with` takes the constants by their positions among the inputs."""
        if self._is_on_gpu and torch.cuda.is_current_stream_capturing():
            if () not in self._known:
                _warn(len(self._positions), len(self._positions), _CAPTURED)
                self._known[()] = compile_with({})
            return self._known[()]

        weights = [inputs[i] for i in self._positions]
        places = (list(map(_storage_address, weights)), list(map(torch.Tensor.storage_offset, weights)))
        if (shortcut := self._shortcut) is not None:
            last_places, is_watched, found = shortcut
            if places == last_places and all(map(_is_cow_tensor, itertools.compress(weights, is_watched))):
                return found

        is_first_call = not self._known and not self._last_watches
        has_news = is_first_call or any(_is_new_or_changed(inputs[i]) for i in self._candidates())
        may_be_replayed = self._is_on_gpu and has_news and has_captured_graphs()
        with _watches_lock:
            watches = self._watch(inputs, may_start=has_news and not may_be_replayed)
        if (is_first_call or may_be_replayed) and (unfrozen := len(weights) - len(watches)):
            _warn(unfrozen, len(weights), _REPLAYED if may_be_replayed else _SHARED)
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

    def _candidates(self) -> list[int]:
        """A model that keeps replacing one of its tensors with a new one must not compile each time."""
        return [i for i in self._positions if self._changes[i] < 2]

    def _watch(self, inputs: Sequence[Any], may_start: bool) -> dict[int, _Watch]:
        watches = {i: watch for i in self._candidates() if (watch := _watch_of(inputs[i], may_start))}
        if any(watches.get(i) is watch for i, watch in self._last_watches.items()):
            self._changes.update(i for i, watch in self._last_watches.items() if not watch.end.alive)
        self._last_watches = {i: watch for i, watch in watches.items() if self._changes[i] < 2}
        return self._last_watches
