"""Building and rewriting programs. The names are those of the C++ API."""

import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _checks, _native
from ._call import Call
from ._native import Error, Expr
from ._tensor import DTYPES, TYPE_NAMES, copy_to_array, type_name_of

Dim = int | Expr


# What is a property here is a method in MIGraphX, so each of those values gives itself when it is called.
class _Name(str):
    __slots__ = ()

    def __call__(self) -> str:
        return str(self)


class _Instructions(list["Instruction"]):
    def __call__(self) -> list["Instruction"]:
        return list(self)


def symbol(name: str, low: int = 0, high: int = _native.largest_size) -> Dim:
    """A size that each call takes from its inputs, from `low` to `high`."""
    low, high = _checks.size(low, "low"), _checks.size(high, "high")
    if low > high:
        raise Error(f"the size '{name}' cannot be from {low} to {high}")
    return _native.symbol(_checks.instance(name, str, "name", "a string"), low, high)


@dataclass(frozen=True, init=False)
class Shape:
    """An element type and dimensions. A dimension is a number, an expression, or a string, which names a symbol."""

    dtype: np.dtype[Any]
    dims: tuple[Dim, ...]

    def __init__(self, dtype: Any, dims: Iterable[Dim | str] = ()) -> None:
        if isinstance(dims, str) or not isinstance(dims, Iterable):
            raise Error(f"dims must be a list of sizes, not {dims!r}")
        object.__setattr__(self, "dtype", DTYPES[type_name_of(dtype)])
        object.__setattr__(self, "dims", tuple(_dimension(dim) for dim in dims))

    def __call__(self) -> "Shape":
        """With MIGraphX's methods, as `ins.shape()` gives it there."""
        from ._migraphx_shape import as_shape  # That module builds on this one.

        return as_shape(self)


class Operation:
    """An op with its attributes, from `make_op`."""

    def __init__(self, native: _native.Operation) -> None:
        self._native = native

    @property
    def name(self) -> _Name:
        return _Name(self._native.name)

    @property
    def attributes(self) -> dict[str, Any]:
        return {
            name: DTYPES[value.name] if isinstance(value, _native.ElementType) else value
            for name, value in self._native.attributes.items()
        }

    def values(self) -> dict[str, Any]:
        """MIGraphX's spelling of `attributes`."""
        return self.attributes

    def __call__(self) -> "Operation":
        return self

    def __repr__(self) -> str:
        return self._native.text()


def make_op(name: str, /, **attributes: Any) -> Operation:
    """Such as `make_op("transpose", permutation=[1, 0])` or `make_op("convert", target_type=np.float16)`."""
    _checks.instance(name, str, "an op's name", "a string")
    values = {key: _attribute(value, key) for key, value in attributes.items()}
    return Operation(_native.make_op(name, values))


def op_names() -> list[str]:
    """The names that `make_op` takes."""
    return _native.op_names()


class Instruction:
    """One op applied to the results of earlier instructions. Two are equal if they are the same object."""

    def __init__(self, module: "Module", native: _native.Instruction) -> None:
        self._module = module
        self._unchecked = native

    @property
    def name(self) -> _Name:
        """The op's name, or one of `@param`, `@literal` and `@return`."""
        return _Name(self._live.name)

    @property
    def op(self) -> Operation:
        return Operation(self._live.op)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._live.dtype]

    @property
    def dims(self) -> list[Dim]:
        return self._live.dims

    @property
    def shape(self) -> Shape:
        return Shape(self.dtype, self.dims)

    @property
    def inputs(self) -> _Instructions:
        return _Instructions(self._module._wrap_all(self._live.inputs))

    @property
    def outputs(self) -> _Instructions:
        """The users, once for each use."""
        return _Instructions(self._module._wrap_all(self._live.outputs))

    @property
    def module_inputs(self) -> list["Module"]:
        """Its submodules, such as the branches of an `if`, or the body of a `group`."""
        return [self._module._wrap_module(native) for native in self._live.module_inputs]

    @property
    def origin(self) -> str:
        """The node that it came from, which errors and profiles name."""
        return self._live.origin

    @origin.setter
    def origin(self, name: str) -> None:
        self._live.origin = _checks.instance(name, str, "origin", "a string")

    def get_literal(self) -> npt.NDArray[Any]:
        """A copy of a literal's values."""
        return copy_to_array(self._live.literal())

    def can_eval(self) -> bool:
        """True if its result depends on literals alone."""
        return self._live.can_eval()

    def eval(self) -> npt.NDArray[Any] | None:
        """That result, as `ref` gives it, or None if there is none."""
        return copy_to_array(self._live.eval()) if self.can_eval() else None

    def __repr__(self) -> str:
        return f"<ingot.Instruction: {self._module._expired or self._live.describe()}>"

    @property
    def _live(self) -> _native.Instruction:
        self._module._check()
        return self._unchecked


Inputs = Instruction | Sequence[Instruction]
Modules = Sequence["Module"]


class Module:
    """A list of instructions in which each comes after its inputs. Iterating gives them as they are at the start.

    Inputs are given one by one or as a list, which a list of submodules may follow. Nothing is removed by hand: what is
    unused goes after each pass.
    """

    def __init__(self, native: _native.Module, owner: object = None) -> None:
        self._unchecked = native
        self._owner = owner
        self._expired = ""
        self._instructions: dict[_native.Instruction, Instruction] = {}
        # All modules of one program share this, so that each has one wrapper, and all expire together.
        self._family = {native: self}

    @property
    def name(self) -> _Name:
        return _Name(self._live.name)

    def create_module(self, name: str) -> "Module":
        """A submodule for an instruction. It may use the values of the modules around it, until one is given it."""
        return self._wrap_module(self._live.create_module(_checks.instance(name, str, "name", "a string")))

    def add_parameter(self, name: str, shape: Shape) -> Instruction:
        _checks.instance(name, str, "name", "a string")
        _checks.instance(shape, Shape, "shape", "an ingot.Shape")
        return self._wrap(self._live.add_parameter(name, TYPE_NAMES[shape.dtype], shape.dims))

    def add_literal(self, values: Any = None, *, data: Any = None) -> Instruction:
        """A constant: a copy of an array, or of any other tensor on the host."""
        view = Call("cpu", None, (), None).view(_either(values, data, "the values"), "literal")
        return self._wrap(self._live.add_literal(view))

    def add_instruction(
        self, op: Operation, *inputs: Inputs | Modules, args: Inputs | None = None, mod_args: Modules | None = None
    ) -> Instruction:
        """Appends an instruction, ahead of the return. Elementwise ops do not broadcast."""
        return self._wrap(self._live.add(_operation(op), *self._operands(inputs, args, mod_args)))

    def insert_instruction(
        self,
        before: Instruction,
        op: Operation,
        *inputs: Inputs | Modules,
        args: Inputs | None = None,
        mod_args: Modules | None = None,
    ) -> Instruction:
        operands = self._operands(inputs, args, mod_args)
        return self._wrap(self._live.insert(_instruction(before), _operation(op), *operands))

    def replace_instruction(
        self, ins: Instruction, by: Operation | Instruction, *inputs: Inputs | Modules
    ) -> Instruction:
        """Gives `ins` another op and inputs, or makes its users use another instruction."""
        if isinstance(by, Instruction) and not inputs:
            self._live.replace_uses(_instruction(ins), _instruction(by))
            return by
        return self._wrap(self._live.replace(_instruction(ins), _operation(by), *self._operands(inputs, None, None)))

    def add_return(
        self, outputs: Inputs | None = None, names: Sequence[str] = (), *, args: Inputs | None = None
    ) -> Instruction:
        """Sets the outputs. Without it, the last instruction is the one output. Names default to `output0`, ..."""
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise Error(f"names must be a list of names, not {names!r}")
        names = [_checks.instance(name, str, "each of names", "a string") for name in names]
        return self._wrap(self._live.add_return(_instructions([_either(outputs, args, "the outputs")]), names))

    def replace_return(self, outputs: Inputs | None = None, *, args: Inputs | None = None) -> Instruction:
        """Sets other outputs. They keep the names if there are as many as before."""
        return self._wrap(self._live.replace_return(_instructions([_either(outputs, args, "the outputs")])))

    def get_parameter(self, name: str) -> Instruction:
        return self._wrap(self._live.get_parameter(_checks.instance(name, str, "name", "a string")))

    def get_parameters(self) -> list[Instruction]:
        return self._wrap_all(self._live.parameters())

    def get_returns(self) -> list[Instruction]:
        return self._wrap_all(self._live.returns())

    def print(self) -> None:
        print(self)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self._wrap_all(self._live.instructions()))

    def __str__(self) -> str:
        return self._live.text()

    @property
    def _live(self) -> _native.Module:
        self._check()
        return self._unchecked

    def _check(self) -> None:
        if self._expired:
            raise Error(f"this module or instruction is void: {self._expired}")

    def _expire(self, reason: str) -> None:
        """Called before anything may free the native module or one of its instructions."""
        for module in self._family.values():
            module._expired = reason
            module._instructions.clear()
        self._family.clear()

    def _wrap_module(self, native: _native.Module) -> "Module":
        if native not in self._family:
            self._family[native] = Module(native, self._owner)
            self._family[native]._family = self._family
        return self._family[native]

    def _wrap(self, native: _native.Instruction) -> Instruction:
        if native not in self._instructions:
            self._instructions[native] = Instruction(self, native)
        return self._instructions[native]

    def _wrap_all(self, natives: Iterable[_native.Instruction]) -> list[Instruction]:
        return [self._wrap(native) for native in natives]

    def _own(self, ins: object) -> _native.Instruction:
        if isinstance(ins, Instruction) and ins._module is not self:
            raise Error(f"{ins!r} is not in the module '{self.name}'")
        return _instruction(ins)

    def _operands(
        self, given: Sequence[object], args: object, mod_args: object
    ) -> tuple[list[_native.Instruction], list[_native.Module]]:
        if len(given) == 2 and all(isinstance(each, list | tuple) for each in given):
            given, mod_args = given[:1], _either(given[1], mod_args, "the submodules")
        inputs = given if args is None else [_either(given or None, args, "the inputs")]
        if not isinstance(mod_args, list | tuple | None):
            raise Error(f"the submodules must be a list, not {type(mod_args).__name__}")
        bodies = [_module(each) for each in mod_args or ()]
        if any(body not in self._family for body in bodies):
            raise Error("a submodule must come from create_module of the same program")
        return _instructions(inputs), bodies


def _either(value: object, respelled: object, what: str) -> object:
    """An argument that may also come under MIGraphX's keyword."""
    if (value is None) == (respelled is None):
        raise Error(f"{what} must be given once")
    return respelled if value is None else value


def _instruction(ins: object) -> _native.Instruction:
    return _checks.instance(ins, Instruction, "each input or place", "an ingot.Instruction")._live


def _instructions(inputs: Sequence[object]) -> list[_native.Instruction]:
    listed = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], list | tuple) else inputs
    return [_instruction(ins) for ins in listed]


def _module(module: object) -> _native.Module:
    return _checks.instance(module, Module, "each module", "an ingot.Module")._live


def _operation(op: object) -> _native.Operation:
    return _checks.instance(op, Operation, "the op", "one from ingot.make_op")._native


def _dimension(dim: Dim | str) -> Dim:
    if isinstance(dim, str):
        return symbol(dim)
    return dim if isinstance(dim, Expr) else _checks.size(dim, "each dimension")


def _attribute(value: Any, name: str) -> object:
    if isinstance(value, str):
        # Every attribute that holds an element type is named for it.
        return _native.ElementType(type_name_of(value)) if name.endswith("_type") else value
    if isinstance(value, Expr):
        return value
    if isinstance(value, numbers.Integral | np.bool_):
        if not -(2**63) <= int(value) < 2**63:
            raise Error(f"the attribute '{name}' does not fit 64 bits: {value}")
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, np.ndarray):
        return _attribute(value.tolist(), name)
    if isinstance(value, list | tuple | range):
        return [_attribute(item, name) for item in value]
    if name.endswith("_type") and value is not None:
        return _native.ElementType(type_name_of(value))
    raise Error(f"the attribute '{name}' must be a number, a size, a string or a list of those, not {value!r}")
