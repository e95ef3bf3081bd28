"""Patterns over instructions, spelled as in C++. A rewrite is an object with `matcher()` and `apply(module, found)`."""

import builtins
from collections.abc import Callable
from typing import Protocol

from ._builder import Instruction, Module
from ._native import Error


class Result(dict[str, Instruction]):
    """The instruction that matched, as `root`, and the parts of the pattern that were bound to names."""

    def __init__(self, root: Instruction) -> None:
        super().__init__()
        self.root = root

    def __missing__(self, name: str) -> Instruction:
        raise Error(f"the pattern bound nothing to '{name}'")


class Pattern:
    """Tests an instruction, and gives the one that further conditions apply to, or None."""

    def __init__(self, test: Callable[[Instruction, Result], Instruction | None]) -> None:
        self._test = test

    def __call__(self, *conditions: "Pattern") -> "Pattern":
        """This pattern with more conditions, all of which must hold."""

        def test(ins: Instruction, found: Result) -> Instruction | None:
            reached = self.run(ins, found)
            return reached if reached and all(each.run(reached, found) for each in conditions) else None

        return Pattern(test)

    def bind(self, name: str) -> "Pattern":
        """Records the instruction under `name`. A name that is bound twice must be the same instruction."""

        def test(ins: Instruction, found: Result) -> Instruction | None:
            reached = self.run(ins, found)
            return reached if reached and found.setdefault(name, reached) is reached else None

        return Pattern(test)

    def run(self, ins: Instruction, found: Result) -> Instruction | None:
        """Leaves `found` as it was if there is no match."""
        bound = len(found)
        reached = self._test(ins, found)
        while reached is None and len(found) > bound:
            found.popitem()
        return reached


class Rewrite(Protocol):
    def matcher(self) -> Pattern: ...
    def apply(self, module: Module, found: Result, /) -> None: ...


def where(predicate: Callable[[Instruction], object]) -> Pattern:
    return Pattern(lambda ins, _: ins if predicate(ins) else None)


def any() -> Pattern:
    return where(lambda _: True)


def name(*names: str) -> Pattern:
    """The op has one of these names."""
    return where(lambda ins: ins.name in names)


def is_literal() -> Pattern:
    return name("@literal")


def used_once() -> Pattern:
    """Exactly one instruction uses the result."""
    return where(lambda ins: len(set(ins.outputs)) == 1)


def arg(i: int) -> Pattern:
    """Moves to an input: `arg(0)(name("dot"))`."""
    return Pattern(lambda ins, _: ins.inputs[i] if i < len(ins.inputs) else None)


def any_of(*alternatives: Pattern) -> Pattern:
    return Pattern(lambda ins, found: ins if builtins.any(each.run(ins, found) for each in alternatives) else None)


def none_of(*alternatives: Pattern) -> Pattern:
    some = any_of(*alternatives)
    return Pattern(lambda ins, found: None if some.run(ins, found) else ins)


def either_arg(i: int, j: int) -> Callable[[Pattern, Pattern], Pattern]:
    """`either_arg(0, 1)(a, b)`: one of the two inputs matches `a`, and the other `b`."""
    return lambda a, b: any_of(any()(arg(i)(a), arg(j)(b)), any()(arg(j)(a), arg(i)(b)))


def find_matches(module: Module, *rewrites: Rewrite) -> int:
    """Walks the module once, applies the first rewrite that matches each instruction in use, and counts the matches."""
    module._live.ensure_return()
    patterns = [(rewrite.matcher(), rewrite) for rewrite in rewrites]
    matches = 0
    for ins in module:
        if not ins.outputs and ins.name != "@return":
            continue
        for pattern, rewrite in patterns:
            if pattern.run(ins, found := Result(ins)):
                rewrite.apply(module, found)
                matches += 1
                break
    return matches
