"""Keyword arguments as the library's options. Its table names them and checks their values; this checks their types."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from . import _checks
from ._call import Call
from ._native import Argument, CompileOptions, Error, OnnxOptions, OptionInfo, OptionKind

Native = TypeVar("Native", CompileOptions, OnnxOptions)
Function = TypeVar("Function", bound=Callable[..., object])


class Options(Generic[Native]):
    """`native` views samples that this object keeps alive. None stands for an option's default."""

    def __init__(self, struct: type[Native], given: Mapping[str, object]) -> None:
        self.native: Native = struct()
        self._samples: list[tuple[str, dict[str, Argument]]] = []
        self._copies: list[dict[str, Any]] = []
        table = {option.name: option for option in struct.table()}
        _checks.known_options(given, table)
        for name, value in given.items():
            if value is None:
                continue
            if table[name].kind == OptionKind.samples:
                self._add_samples(name, value)
            else:
                for text, key in _settings(table[name], value):
                    self.native.set(name, text, key)

    def _add_samples(self, option: str, given: object) -> None:
        if not isinstance(given, Iterable):
            raise Error(f"{option} must be a list of samples, not {type(given).__name__}")
        call = Call("cpu", None, (), None)
        for sample in [given] if isinstance(given, Mapping) else given:
            copies = copy_sample(sample, option)
            views = {name: call.view(x, name) for name, x in copies.items()}
            self._copies.append(copies)
            self._samples.append((option, views))
            self.native.add_sample(option, views)

    def changed(self) -> set[str]:
        """The names of those that are not at their defaults."""
        return {name for name, _, _ in self.native.changed()}

    def only(self, names: Iterable[str]) -> Native:
        """With all others at their defaults, and no samples."""
        wanted = set(names) - {name for name, _ in self._samples}
        result = type(self.native)()
        for name, text, key in self.native.changed():
            if name in wanted:
                result.set(name, text, key)
        return result

    def without(self, *names: str) -> Native:
        """With those at their defaults."""
        result = self.only(self.changed() - set(names))
        for name, sample in self._samples:
            result.add_sample(name, sample)
        return result


def takes_options(struct: type[Native]) -> Callable[[Function], Function]:
    """Spells out a function's `**options` in its signature and its documentation."""

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [it for it in signature.parameters.values() if it.kind != it.VAR_KEYWORD]
        parameters += [
            inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=_default(option))
            for option in struct.table()
            if option.name not in signature.parameters
        ]
        function.__dict__["__signature__"] = signature.replace(parameters=parameters)
        lines: list[str] = [f"- `{option.name}`: {option.help}." for option in struct.table()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return spell_out


def _default(option: OptionInfo) -> bool | int | None:
    if option.kind == OptionKind.boolean:
        return option.default_text == "true"
    return int(option.default_text) if option.kind == OptionKind.integer else None


def _settings(option: OptionInfo, value: object) -> list[tuple[str, str | None]]:
    """The text of each setting, and its key if the option is a map."""
    name = option.name
    if option.kind == OptionKind.boolean:
        return [("true" if _checks.instance(value, bool, name, "True or False") else "false", None)]
    if option.kind == OptionKind.integer:
        return [(str(int(_checks.integer(value, name))), None)]
    if option.kind == OptionKind.choice:
        return [(_checks.instance(value, str, name, "a string"), None)]
    if option.kind == OptionKind.range:
        return [(_integers(value, name), None)]
    if option.kind == OptionKind.names:
        item = option.flags[0].takes.lower()
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise Error(f"{name} must be a list of {item}s, not {value!r}")
        return [(_checks.instance(each, str, f"each of {name}", f"a {item}"), None) for each in value]
    entries = _checks.by_name(value, name).items()
    if option.kind == OptionKind.name_map:
        return [(_checks.instance(each, str, f"{name}['{key}']", "a name"), key) for key, each in entries]
    if option.kind == OptionKind.ranges_map:
        return [(_ranges(each, f"{name}['{key}']"), key) for key, each in entries]
    return [(_integers(each, f"{name}['{key}']"), key) for key, each in entries]


def _integers(given: Any, what: str) -> str:
    plain = given.tolist() if hasattr(given, "tolist") else given
    items = plain if isinstance(plain, Iterable) and not isinstance(plain, str | bytes) else [plain]
    try:
        return " ".join(str(int(it) if isinstance(it, np.bool_) else int(operator.index(it))) for it in items)
    except TypeError:
        raise Error(f"{what} must be an integer or a list of them, not {given!r}") from None


def _ranges(given: object, what: str) -> str:
    """Each dimension is a size, or its lowest and highest."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise Error(f"{what} must be a list with a size or a range for each dimension, not {given!r}")
    dims = [_integers(dim, f"each dimension of {what}").split() for dim in given]
    if any(len(ends) not in (1, 2) for ends in dims):
        raise Error(f"each dimension of {what} must be a size, or the lowest and the highest")
    return " ".join(f"{ends[0]} {ends[-1]}" for ends in dims)


def copy_sample(sample: object, option: str) -> dict[str, Any]:
    tensors = _checks.by_name(sample, f"each {option} sample").items()
    return {name: _copied(x, f"the {option} input '{name}'") for name, x in tensors}


def _copied(tensor: Any, what: str) -> Any:
    """A loader may hand out one buffer again and again, and its tensors may be on a GPU."""
    try:
        return tensor.detach().to("cpu", copy=True) if hasattr(tensor, "detach") else np.array(tensor)
    except (TypeError, ValueError) as reason:
        raise Error(f"{what} must be an array on the host: {reason}") from None
