"""Running Ingot's passes and a user's own."""

from collections.abc import Callable, Iterable
from typing import Protocol

from . import _native
from ._builder import Module
from ._native import Error


class Pass(Protocol):
    """Any object with `apply`. Errors call it by its `name`, a string or a method, or else by its class."""

    def apply(self, module: Module, /) -> None: ...


class BuiltInPass:
    """One of Ingot's own passes, with the settings that `get_passes` gave it."""

    def __init__(self, native: _native.Pass) -> None:
        self._native = native

    @property
    def name(self) -> str:
        """What the manual, the driver's flags and errors call it."""
        return self._native.name

    def __repr__(self) -> str:
        return f"<ingot pass {self.name}>"


AnyPass = str | BuiltInPass | Pass | Callable[[Module], object]


def pass_names() -> list[str]:
    """The names of Ingot's own passes."""
    return _native.pass_names()


def native_passes(passes: Iterable[AnyPass], pipeline: Iterable[_native.Pass] = ()) -> list[_native.Pass]:
    """A name stands for that pass of `pipeline`, or else for Ingot's pass with its default settings."""
    if isinstance(passes, str) or not isinstance(passes, Iterable):
        raise Error(f"passes must be a list, not {passes!r}")
    named = {each.name: each for each in pipeline}

    def native(given: AnyPass) -> _native.Pass:
        if isinstance(given, str):
            return named[given] if given in named else _native.make_pass(given)
        return given._native if isinstance(given, BuiltInPass) else _native.own_pass(*_own_pass(given))

    return [native(each) for each in passes]


def after_passes(program: _native.Program, steps: list[_native.Pass]) -> _native.Program:
    """A copy that the passes have rewritten. No other thread knows of it, so it can be used without the GIL."""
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
