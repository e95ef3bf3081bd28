"""Patterns over instructions, spelled as in C++. A rewrite is an object with `matcher()` and `apply(module, found)`.

A pattern that takes no arguments may be written with or without parentheses.
"""

import numbers
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy.typing as npt

from . import _checks, _native
from ._builder import Instruction, Module, _attribute
from ._native import Error
from ._native import Pattern as _Native

_T = TypeVar("_T")
_Bound = Iterable[tuple[str, _native.Instruction]]
# A native pattern calls back with native instructions, which belong to this module.
_searched: ContextVar[Module] = ContextVar("searched")


class Result(dict[str, Instruction]):
    """The instruction that matched, as `root`, and the parts of the pattern that were bound to names.

    `found.root` and `found["x"]` are also spelled `found.result` and `found.instructions["x"]`.
    """

    def __init__(self, root: Instruction, bound: _Bound = ()) -> None:
        super().__init__((name, root._module._wrap(ins)) for name, ins in bound)
        self.root = self.result = root

    @property
    def instructions(self) -> "Result":
        return self

    def __bool__(self) -> bool:
        return True

    def __missing__(self, name: str) -> Instruction:
        raise Error(f"the pattern bound nothing to '{name}'")


matcher_result = Result


class Pattern:
    """Tests an instruction. Where it can match in several ways, each is tried until the whole pattern matches."""

    def __init__(self, native: _Native, *needs: object) -> None:
        self._native = native
        # The native pattern refers to Python functions only weakly.
        self._needs = needs

    def __call__(self, *conditions: "Pattern") -> "Pattern":
        """This pattern with more conditions, all of which must hold."""
        return Pattern(self._native.with_conditions(_natives(conditions)), self, *conditions)

    def bind(self, name: str) -> "Pattern":
        """Records the instruction under `name`. A name that is bound twice must be the same instruction."""
        return Pattern(self._native.bind(_name(name)), self)


class Rewrite(Protocol):
    def matcher(self) -> Pattern: ...
    def apply(self, module: Module, found: Result, /) -> None: ...


@dataclass(frozen=True)
class Selector:
    """Some neighbours of an instruction, from `inputs()` or `outputs()`."""

    name: str


@dataclass(frozen=True)
class Quantifier:
    """`any_of(a, b)` tries its parts on the instruction, and `any_of[outputs()](a, b)` on each of its users."""

    needs: str
    over: str = ""

    def __call__(self, *parts: Pattern) -> Pattern:
        return Pattern(_Native.quantify(self.needs, self.over, _natives(parts)), *parts)

    def __getitem__(self, neighbours: Selector) -> "Quantifier":
        _checks.instance(neighbours, Selector, "the index", "inputs() or outputs()")
        return Quantifier(self.needs, neighbours.name)


def _natives(parts: Sequence[object]) -> list[_Native]:
    return [_checks.instance(part, Pattern, "each part of a pattern", "a pattern")._native for part in parts]


def _name(name: object) -> str:
    return _checks.instance(name, str, "a name", "a string")


def _function(given: _T) -> _T:
    if not callable(given) or isinstance(given, Pattern):
        raise Error(f"a function was expected, not {type(given).__name__}")
    return given


def _named(name: str) -> Pattern:
    return Pattern(_Native.named(name))


def _combine(name: str, parts: Sequence[Pattern]) -> Pattern:
    return Pattern(_Native.combine(name, _natives(parts)), *parts)


# ---- One instruction. docs/passes.md says what each of these asks.

any, none = _named("any"), _named("none")
pointwise, reduce, broadcast = _named("pointwise"), _named("reduce"), _named("broadcast")
same_inputs, same_input_shapes = _named("same_inputs"), _named("same_input_shapes")
used_once, is_unused = _named("used_once"), _named("is_unused")
is_literal, is_constant, has_same_value = _named("is_literal"), _named("is_constant"), _named("has_same_value")
not_tuple, scalar_shape = _named("not_tuple"), _named("scalar_shape")
dynamic_shape = symbolic_shape = _named("dynamic_shape")
static_shape = not_dynamic_shape = _named("static_shape")
broadcast_shape, transpose_shape = _named("broadcast_shape"), _named("transpose_shape")
standard_shape, not_standard_shape = _named("standard_shape"), _named("not_standard_shape")


def where(predicate: Callable[[Instruction], object]) -> Pattern:
    """The instruction satisfies a predicate."""
    _function(predicate)

    def holds(ins: _native.Instruction) -> bool:
        return bool(predicate(_searched.get()._wrap(ins)))

    return Pattern(_Native.where(weakref.ref(holds)), holds)


make_basic_pred_matcher = where


def make_basic_fun_matcher(step: Callable[[Result, Instruction], Instruction | None]) -> Pattern:
    """`step` takes the match so far and an instruction, and gives the one that further conditions apply to, or None."""
    _function(step)

    def move(root: _native.Instruction, bound: _Bound, ins: _native.Instruction) -> _native.Instruction | None:
        module = _searched.get()
        reached = step(Result(module._wrap(root), bound), module._wrap(ins))
        return None if reached is None else module._own(reached)

    return Pattern(_Native.step(weakref.ref(move)), move)


def name(*names: str | Iterable[str]) -> Pattern:
    """The op has one of these names, which may also come as a set."""
    listed = [each for it in names for each in (it if isinstance(it, set | frozenset | list | tuple) else [it])]
    return Pattern(_Native.name_in([_name(each) for each in listed]))


def name_contains(part: str) -> Pattern:
    return Pattern(_Native.name_contains(_name(part)))


def has_op_value(name: str, expected: Any) -> Pattern:
    """The op's attribute of that name equals `expected`."""
    return Pattern(_Native.has_op_value(_name(name), _attribute(expected, name)))


def has_attribute(name: str) -> Pattern:
    """The op is of a kind: "pointwise", "commutative" or "reduce"."""
    return Pattern(_Native.has_attribute(_name(name)))


def nargs(count: int) -> Pattern:
    return Pattern(_Native.nargs(_checks.size(count, "count")))


def ndim(rank: int) -> Pattern:
    return Pattern(_Native.ndim(_checks.size(rank, "rank")))


def nelements(count: int) -> Pattern:
    """It has that many elements in every call."""
    return Pattern(_Native.nelements(_checks.size(count, "count")))


def has_value(x: float, atol: int = 10, rtol: int = 10) -> Pattern:
    """Moves behind any broadcasts and conversions, to a literal whose every element is `x`.

    A float may be off by less than `atol + rtol * abs(x)` epsilons of its type, so `has_value(x, 0, 0)` is exact.
    """
    if not isinstance(x, numbers.Real):
        raise Error(f"has_value takes a number, not {type(x).__name__}")
    return Pattern(_Native.has_value(float(x), _checks.size(atol, "atol"), _checks.size(rtol, "rtol")))


def literal_value_checker(predicate: Callable[[npt.NDArray[Any]], object]) -> Pattern:
    """Moves behind any broadcasts and conversions, to a literal whose values satisfy the predicate."""
    _function(predicate)
    return skip_broadcasts_converts(is_literal, where(lambda ins: predicate(ins.get_literal())))


# ---- Patterns of patterns.

all_of, any_of, none_of = Quantifier("all"), Quantifier("any"), Quantifier("none")
output = _named("output")


def inputs() -> Selector:
    return Selector("inputs")


def outputs() -> Selector:
    """Each user once."""
    return Selector("outputs")


def arg(i: int) -> Pattern:
    """Moves to an input: `arg(0)(name("dot"))`."""
    return Pattern(_Native.arg(_checks.size(i, "an input's number")))


def var(name: str) -> Pattern:
    """Moves to the instruction that an earlier part bound to `name`."""
    return Pattern(_Native.var(_name(name)))


def either_arg(i: int, j: int) -> Callable[[Pattern, Pattern], Pattern]:
    """`either_arg(0, 1)(a, b)`: one of the two inputs matches `a`, and the other `b`."""
    first, second = _checks.sizes((i, j), "the inputs' numbers")
    return lambda a, b: Pattern(_Native.either_arg(first, second, *_natives([a, b])), a, b)


def any_arg(i: int, j: int) -> Callable[[Pattern], Pattern]:
    """`any_arg(0, 1)(a)`: at least one of the two inputs matches."""
    first, second = _checks.sizes((i, j), "the inputs' numbers")
    return lambda part: Pattern(_Native.any_arg(first, second, *_natives([part])), part)


def args(*parts: Pattern) -> Pattern:
    """There is one input for each part, and matches it."""
    return _combine("args", parts)


def skip(*parts: Pattern) -> Pattern:
    """Moves to the input for as long as the instruction has only one, and matches any part."""
    return _combine("skip", parts)


def skip_output(*parts: Pattern) -> Pattern:
    """Moves to the only user, and on for as long as that matches any part and has only one user itself."""
    return _combine("skip_output", parts)


def skip_broadcasts(*parts: Pattern) -> Pattern:
    """The parts hold for what lies behind any `broadcast`, `multibroadcast` and `contiguous`."""
    return _combine("skip_broadcasts", parts)


def skip_broadcasts_converts(*parts: Pattern) -> Pattern:
    """As `skip_broadcasts`, and behind any `convert`."""
    return _combine("skip_broadcasts_converts", parts)


def same_shape(*parts: Pattern) -> Pattern:
    """Each part arrives at an instruction with this one's shape: `same_shape(arg(0))`."""
    return _combine("same_shape", parts)


def same_lens(*parts: Pattern) -> Pattern:
    """As `same_shape`, for the dimensions alone."""
    return _combine("same_lens", parts)


def tree(branch: Pattern, *leaves: Pattern) -> Pattern:
    """Binary ops that match `branch`, nested in any way, whose leaves match from left to right."""
    return _combine("tree", [branch, *leaves])


def unordered_tree(branch: Pattern, *leaves: Pattern) -> Pattern:
    """As `tree`, with the leaves in any order."""
    return _combine("unordered_tree", [branch, *leaves])


def _tracer(label: str, outcome: bool | None) -> Callable[..., Pattern]:
    return lambda *parts: Pattern(_Native.trace(_name(label), outcome, _natives(parts)), *parts)


def trace(label: str) -> Callable[..., Pattern]:
    """`trace("label")(part)` matches as the part does, and prints each instruction that it is tried on."""
    return _tracer(label, None)


def trace_found(label: str) -> Callable[..., Pattern]:
    return _tracer(label, True)


def trace_not_found(label: str) -> Callable[..., Pattern]:
    return _tracer(label, False)


# ---- Searching a module.


def _searching(module: Module, search: Callable[[_native.Module], _T]) -> _T:
    token = _searched.set(_checks.instance(module, Module, "module", "an ingot.Module"))
    try:
        return search(module._live)
    finally:
        _searched.reset(token)


def match_instruction(module: Module, ins: Instruction, pattern: Pattern) -> Result | None:
    bound = _searching(module, lambda native: _natives([pattern])[0].match(native, module._own(ins)))
    return None if bound is None else Result(ins, bound)


def instruction_matches(module: Module, ins: Instruction, pattern: Pattern) -> bool:
    return match_instruction(module, ins, pattern) is not None


def find_match(module: Module, pattern: Pattern) -> Result | None:
    """The first instruction that matches."""
    return next(filter(None, (match_instruction(module, ins, pattern) for ins in module)), None)


def find_matches(module: Module, *rewrites: Rewrite) -> int:
    """Walks the module once, applies the first rewrite that matches each instruction in use, and counts the matches."""
    for rewrite in rewrites:
        if isinstance(rewrite, type) or not (hasattr(rewrite, "matcher") and hasattr(rewrite, "apply")):
            raise Error(f"a rewrite must be an object with matcher() and apply(module, found), not {rewrite!r}")
    patterns = [rewrite.matcher() for rewrite in rewrites]

    def apply(number: int, root: _native.Instruction, bound: _Bound) -> None:
        rewrites[number].apply(module, Result(module._wrap(root), bound))

    return _searching(module, lambda native: _Native.apply_rewrites(native, _natives(patterns), apply))


@dataclass(frozen=True)
class _Finder:
    pattern: Pattern
    function: Callable[[Module, Result], object]

    def matcher(self) -> Pattern:
        return self.pattern

    def apply(self, module: Module, found: Result, /) -> None:
        self.function(module, found)


def make_match_finder(pattern: Pattern, apply: Callable[[Module, Result], object]) -> Rewrite:
    """A rewrite made of a pattern and a function."""
    return _Finder(pattern, _function(apply))


def skip_matches(*patterns: Pattern) -> Rewrite:
    """A rewrite that does nothing, and so keeps those after it from what any of the patterns matches."""
    return _Finder(any_of(*patterns), lambda _module, _found: None)
