"""The door to PyTorch's exports, which loads PyTorch only when it is used."""

from typing import Any

from ._program import Program


def from_torch(exported: Any) -> Program:
    """Reads what `torch.export.export` gives, or the path of a `.pt2` file, with its symbolic sizes.

    The weights are copied. An input or a buffer NAME that the model writes is an input, with an output `NAME.new`.
    """
    from .torch_backend._exported import from_torch as convert

    return convert(exported)
