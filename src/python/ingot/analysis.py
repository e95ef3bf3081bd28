"""Facts about a module, as it is at the call. They are those of C++, which Ingot's own passes use."""

from dataclasses import dataclass
from typing import NamedTuple

from . import _checks, _native
from ._builder import Dim, Instruction, Module, _dimension, _instruction, _module

__all__ = [
    "Cost",
    "DominatorInfo",
    "LiveRange",
    "Range",
    "SizeCheck",
    "compute_dominator",
    "compute_post_dominator",
    "compute_value_bounds",
    "estimate_cost",
    "estimate_fused_cost",
    "live_ranges",
    "reaches",
    "size_checks",
    "size_range",
    "size_ranges",
    "typical_value",
]


@dataclass(frozen=True)
class DominatorInfo:
    """A forest in which each instruction's parent is its nearest dominator. One that has none is not a key."""

    ins2idom: dict[Instruction, Instruction]

    def immediate(self, ins: Instruction) -> Instruction | None:
        return self.ins2idom.get(ins)

    def strictly_dominate(self, a: Instruction, b: Instruction) -> bool:
        """True if `a` dominates `b`, and is not `b`."""
        above = self.immediate(b)
        while above is not None and above is not a:
            above = self.immediate(above)
        return above is a


class LiveRange(NamedTuple):
    """The positions in the module at which a tensor is computed, and last used."""

    first: int
    last: int


class Range(NamedTuple):
    """Both ends are included."""

    low: Dim
    high: Dim


class SizeCheck(NamedTuple):
    """A condition that each call must satisfy, and what is wrong if it does not."""

    condition: Dim
    message: str


class Cost(NamedTuple):
    """Floating-point operations, and the bytes that are read from memory or written to it."""

    flops: Dim
    bytes: Dim


def _dominators(module: Module, post: bool) -> DominatorInfo:
    pairs = _native.dominators(_module(module), post)
    return DominatorInfo({module._wrap(ins): module._wrap(above) for ins, above in pairs})


def compute_dominator(module: Module) -> DominatorInfo:
    """`a` dominates `b` if every path to `b` from a parameter, a literal or an op with no inputs goes through `a`."""
    return _dominators(module, False)


def compute_post_dominator(module: Module) -> DominatorInfo:
    """`a` post-dominates `b` if every path from `b` goes through `a`."""
    return _dominators(module, True)


def reaches(start: Instruction, end: Instruction) -> bool:
    """True if `end` is `start`, or depends on it."""
    return _native.reaches(_instruction(start), _instruction(end))


def live_ranges(module: Module) -> dict[Instruction, LiveRange]:
    """For each tensor, in the module's order. An output lives to the module's end."""
    return {module._wrap(ins): LiveRange(first, last) for ins, first, last in _native.live_ranges(_module(module))}


def size_range(size: Dim) -> Range:
    """No value of a size lies outside this."""
    return Range(*_native.range_of(_dimension(size)))


def size_ranges(module: Module) -> dict[str, Range]:
    """The range of each symbol that the module or a submodule uses."""
    return {name: Range(low, high) for name, low, high in _native.size_ranges(_module(module))}


def size_checks(module: Module) -> list[SizeCheck]:
    """What the ops need of the sizes, and the ranges do not prove. With control flow there are none."""
    return [SizeCheck(*each) for each in _native.size_checks(_module(module))]


def typical_value(size: Dim) -> int:
    """What a size or a cost comes to at middling sizes. It guides choices that are right either way."""
    return _native.typical_value(_dimension(size))


def compute_value_bounds(module: Module) -> dict[Instruction, Range]:
    """Bounds of the elements of the int64 and bool tensors that are computed from positions, sizes and scalars."""
    return {module._wrap(ins): Range(low, high) for ins, low, high in _native.value_bounds(_module(module))}


def estimate_cost(work: Instruction | Module) -> Cost:
    """Of an instruction as a kernel by itself, or the sum of that over a module. A view costs nothing."""
    if isinstance(work, Instruction):
        return Cost(*_native.instruction_cost(work._live))
    return Cost(*_native.module_cost(_checks.instance(work, Module, "work", "an instruction or a module")._live, False))


def estimate_fused_cost(body: Module) -> Cost:
    """As one kernel, which reads only the parameters, and writes only the outputs."""
    return Cost(*_native.module_cost(_module(body), True))
