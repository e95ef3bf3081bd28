"""Taking a part out of a module, putting one in, and making a kernel of one."""

from collections.abc import Iterable
from typing import NamedTuple

from . import _checks, _native
from ._builder import Instruction, Module, _instruction, _module
from ._native import Error
from ._program import Program

__all__ = ["Subgraph", "extract_subgraph", "fuse_group", "inline_body", "insert_inline"]


class Subgraph(NamedTuple):
    """A program of its own, and the original values that its parameters and outputs stand for."""

    program: Program
    inputs: list[Instruction]
    results: list[Instruction]

    @property
    def body(self) -> Module:
        return self.program.get_main_module()


def extract_subgraph(members: Iterable[Instruction], with_views: bool = False) -> Subgraph:
    """Copies some instructions of one module, in any order. The results are those that are used elsewhere.

    Literals of one element are copied too, and with `with_views` so are the views through which the members read.
    """
    listed = _listed(members)
    program, inputs, results = _native.extract_subgraph([_instruction(ins) for ins in listed], bool(with_views))
    module = listed[0]._module
    return Subgraph(Program(program), module._wrap_all(inputs), module._wrap_all(results))


def insert_inline(
    module: Module, before: Instruction, source: Module, inputs: Iterable[Instruction]
) -> list[Instruction]:
    """Copies what `source` computes ahead of `before`, with `inputs` for its parameters, and gives its results."""
    values = [_instruction(ins) for ins in _listed(inputs)]
    results = _native.insert_inline(_module(module), _instruction(before), _module(source), values)
    return module._wrap_all(results)


def inline_body(module: Module, ins: Instruction, branch: int = 0) -> None:
    """Replaces the results of a group or a fused kernel by a copy of its body, or those of an `if` by a branch."""
    _native.inline_body(_module(module), _instruction(ins), _checks.size(branch, "branch"))


def fuse_group(module: Module, members: Iterable[Instruction]) -> Instruction:
    """Replaces some instructions, in any order, by one `group`: it becomes one kernel, or the compile says why not.

    The views that they read through come along. Other passes leave its body alone, so it keeps its types.
    """
    group = _native.fuse_group(_module(module), [_instruction(ins) for ins in _listed(members)])
    return module._wrap(group)


def _listed(instructions: Iterable[Instruction]) -> list[Instruction]:
    if not isinstance(instructions, Iterable):
        raise Error(f"a list of instructions was expected, not {type(instructions).__name__}")
    return list(instructions)
