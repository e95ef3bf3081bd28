"""Running Ingot's passes and a user's own."""

from collections.abc import Callable, Iterable
from typing import Protocol

from . import _native
from ._builder import Module
from ._native import Error


class Pass(Protocol):
    """Any object with `apply`. Errors call it by its `name`, a string or a method, or else by its class."""

    def apply(self, module: Module, /) -> None: ...


AnyPass = str | Pass | Callable[[Module], object]


def pass_names() -> list[str]:
    """The names of Ingot's own passes."""
    return _native.pass_names()


def after_passes(program: _native.Program, passes: Iterable[AnyPass]) -> _native.Program:
    """A copy that the passes have rewritten. No other thread knows of it, so it can be used without the GIL."""
    if isinstance(passes, str) or not isinstance(passes, Iterable):
        raise Error(f"passes must be a list, not {passes!r}")
    steps = [(each, None) if isinstance(each, str) else _own_pass(each) for each in passes]
    result = program.copy()
    if steps:
        result.run_passes(steps)
    return result


def _own_pass(given: object) -> tuple[str, Callable[[_native.Module], None]]:
    function = getattr(given, "apply", given)
    if isinstance(given, type) or not callable(function):
        raise Error(f"a pass must be a name, a function of a module, or an object with apply(module), not {given!r}")
    label = getattr(given, "name", getattr(given, "__name__", type(given).__name__))
    name = str(label() if callable(label) else label)

    def apply(native: _native.Module) -> None:
        module = Module(native)
        try:
            function(module)
        except Exception as reason:
            kind = "" if isinstance(reason, Error) else f"{type(reason).__name__}: "
            raise Error(f"in the pass {name}: {kind}{reason}") from reason
        finally:
            module._expire(f"it was lent to the pass {name}, which has ended")

    return name, apply
