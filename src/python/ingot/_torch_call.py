"""The short way through a call whose tensors are all PyTorch's, on one GPU. It takes a few microseconds."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._native import Argument
from ._tensor import CUDA, DTYPES, HIP


class TorchViews:
    def __init__(self, torch: Any) -> None:
        self.gpu_type = HIP if torch.version.hip else CUDA
        self._torch = torch
        # Other subclasses may have no memory of their own.
        self._plain = (torch.Tensor, torch.nn.Parameter)
        self._type_names = {getattr(torch, name): name for name in DTYPES if hasattr(torch, name)}
        # The public way makes an object, which takes as long as all the rest.
        self.stream_on: Callable[[int], int] = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
        )

    def gpu_of(self, tensors: Mapping[str, Any]) -> int:
        """The index of the first tensor's GPU, or -1."""
        first: Any = next(iter(tensors.values()), None)
        return int(first.get_device()) if type(first) in self._plain and first.is_cuda else -1

    def view_all(self, tensors: Mapping[str, Any], index: int) -> dict[str, Argument] | None:
        """None if anything is unusual, and so left to `Call`."""
        views = {}
        for name, it in tensors.items():
            if type(it) is Argument:
                # The torch.compile back end keeps its views of the weights.
                views[name] = it
                continue
            if type(it) not in self._plain or not it.is_cuda or it.get_device() != index or it.is_neg():
                return None
            try:
                views[name] = _native.view_address(
                    self._type_names[it.dtype], it.shape, it.stride(), it.data_ptr(), self.gpu_type, index
                )
            except (_native.Error, KeyError, RuntimeError):
                return None
        return views

    def empty(self, shape: Sequence[int], type_name: str, index: int) -> Any:
        """None if PyTorch cannot make it."""
        try:
            return self._torch.empty(shape, dtype=getattr(self._torch, type_name), device=index)
        except (AttributeError, RuntimeError):
            return None


@functools.cache
def views_for(torch: Any) -> TorchViews:
    return TorchViews(torch)
