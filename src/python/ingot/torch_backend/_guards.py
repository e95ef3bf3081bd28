"""What an export assumed of its inputs' sizes, beyond their ranges. PyTorch keeps that as lines of Python."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

from torch.utils._pytree import tree_unflatten

from .._builder import Dim
from .._native import Error
from ..sizes import maximum, minimum
from ._sizes import COMPARISONS

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.And: minimum,
    ast.Or: maximum,
    ast.Eq: COMPARISONS["=="],
    ast.NotEq: COMPARISONS["!="],
    ast.LtE: COMPARISONS["<="],
    ast.Lt: COMPARISONS["<"],
    ast.GtE: COMPARISONS[">="],
    ast.Gt: COMPARISONS[">"],
}


def conditions_of(exported: Any, inputs: list[Any]) -> list[tuple[str, Dim]]:
    """Each line, and its condition. `inputs` are the leaves of the call's arguments, with dimensions for tensors."""
    args, kwargs = tree_unflatten(inputs, exported.call_spec.in_spec)
    names = exported.module_call_graph[0].signature.forward_arg_names or []
    arguments = dict(zip(names, args, strict=False)) | kwargs
    found = []
    for line in exported._guards_code:
        try:
            found.append((line, _value(ast.parse(line, mode="eval").body, arguments)))
        except (Error, LookupError, ValueError):
            raise Error(
                f"the export assumes {line}, which Ingot cannot check; give its sizes as named torch.export.Dims"
            ) from None
    return found


def _value(node: ast.expr, arguments: dict[str, Any]) -> Any:
    of = functools.partial(_value, arguments=arguments)
    match node:
        case ast.Constant(value=int() | str() as constant):
            return constant
        case ast.Name(id="L"):
            return arguments
        case ast.Subscript(value=whole, slice=key):
            return of(whole)[of(key)]
        case ast.Call(func=ast.Attribute(value=tensor, attr="size"), args=[]):
            return of(tensor)
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=operands):
            return functools.reduce(minimum if name == "min" else maximum, map(of, operands))
        case ast.UnaryOp(op=ast.USub() | ast.Not() as op, operand=operand):
            return int(isinstance(op, ast.Not)) - of(operand)
        case ast.BinOp(left=left, op=binary, right=right):
            return _OPERATORS[type(binary)](of(left), of(right))
        case ast.BoolOp(op=logical, values=operands):
            return functools.reduce(_OPERATORS[type(logical)], map(of, operands))
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            return _OPERATORS[type(comparison)](of(left), of(right))
    raise ValueError
