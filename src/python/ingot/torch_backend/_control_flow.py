"""`torch.cond`, `while_loop` and `scan`, as Ingot's `if` and `loop`.

A body's assertions are one more of its results, since they must be computed, and only if it runs.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._builder import Instruction, Module, Shape
from .._native import Error
from ._lowering import BOOL, COMPLEX_LOWERINGS, INT64, LOWERINGS, Complex, Graph, Value
from ._nodes import needed_nodes
from ._sizes import expression_of
from ._storage import is_tensor


def _parts(values: Sequence[Value]) -> list[Instruction]:
    return [part for it in values for part in ((it.real, it.imag) if isinstance(it, Complex) else (it,))]


def _grouped(parts: Iterator[Instruction], like: Sequence[Value]) -> list[Value]:
    return [Complex(next(parts), next(parts)) if isinstance(it, Complex) else next(parts) for it in like]


def _call(g: Graph, function: Any, arguments: Sequence[Any]) -> list[Value]:
    """Adds a traced function's nodes to `g`'s module, and its assertions to `g`'s."""
    results = tree_leaves(function.graph.output_node().args[0])
    if not all(map(is_tensor, results)):
        raise Error("its body gives a number, and only tensors are supported")
    inner = g.body(g.module)
    for node, argument in zip(function.graph.find_nodes(op="placeholder"), arguments, strict=True):
        if isinstance(argument, Value):
            inner.values[node] = argument
    with g.sizes.scope():
        inner.lower(needed_nodes(function.graph, results))
    g.checks += inner.checks
    return [inner.values[node] for node in results]


def _within(body: Graph, operands: Sequence[Any]) -> list[Any]:
    """Constants are copied in, where the passes see them. The executable still stores each once."""
    return [
        body.module.add_literal(it.get_literal()) if isinstance(it, Instruction) and it.name == "@literal" else it
        for it in operands
    ]


def _results(g: Graph, whole: Instruction, count: int) -> list[Instruction]:
    return [g.add("get_tuple_elem", whole, index=i) for i in range(count)]


def _cond(g: Graph, condition: Any, first: Any, second: Any, operands: Sequence[Any]) -> list[Value]:
    if isinstance(condition, int):
        return _call(g, first if condition else second, operands)
    bodies = [g.body(g.module.create_module(name)) for name in ("then", "else")]
    given = [_call(body, it, _within(body, operands)) for body, it in zip(bodies, (first, second), strict=True)]
    is_checked = any(body.checks for body in bodies)
    returned = [
        _parts(values) + [body.all_checks() for _ in range(is_checked)]
        for body, values in zip(bodies, given, strict=True)
    ]
    modules: list[Module] = [body.module for body in bodies]
    for module, values in zip(modules, returned, strict=True):
        module.add_return(values)

    sizes = [zip(a.dims, b.dims, strict=True) for a, b in zip(*returned, strict=True)]
    defines = [g.new_size("branch") for pairs in sizes for a, b in pairs if a != b]
    traced = g.node.args[0].meta["val"]
    if isinstance(traced, torch.SymBool):
        chosen = g.add_around(modules, "if", when=[g.sizes.convert(expression_of(traced))], defines=defines)
    else:
        chosen = g.add_around(modules, "if", g.tensor(condition, BOOL), defines=defines)
    results = _results(g, chosen, len(returned[0]))
    g.checks += results[len(results) - is_checked :]
    return _grouped(iter(results), given[0])


def _loop_body(g: Graph, initial: Sequence[Instruction]) -> tuple[Graph, list[Instruction]]:
    """Also gives its parameters, which carry those values."""
    body = g.body(g.module.create_module("body"))
    body.iterations.append(g.new_size("iteration"))
    return body, [body.module.add_parameter(f"x{i}", Shape(it.dtype, it.dims)) for i, it in enumerate(initial)]


def _while_loop(g: Graph, goes_on: Any, step: Any, carried: Sequence[Any], others: Sequence[Any]) -> list[Value]:
    if not all(isinstance(it, Value) for it in carried):
        raise Error("it carries a number, and only tensors are supported")

    def condition(where: Graph, arguments: Sequence[Any]) -> Instruction:
        [flag] = _parts(_call(where, goes_on, arguments))
        return where.reshape(flag, [])

    initial = [condition(g, [*carried, *others]), *_parts(carried)]
    body, taken = _loop_body(g, initial)
    others = _within(body, others)
    following = _call(body, step, [*_grouped(iter(taken[1:]), carried), *others])
    again = condition(body, [*following, *others])
    # An assertion that fails is reported by its own kernel, so this only makes it needed.
    again = body.add("logical_and", again, body.all_checks()) if body.checks else again
    body.module.add_return([again, *_parts(following)])
    loop = g.add_around(
        [body.module], "loop", *initial, carried=len(initial), conditional=1, defines=body.iterations[-1:]
    )
    return _grouped(iter(_results(g, loop, len(initial))[1:]), carried)


def _scan(
    g: Graph, step: Any, initial: Sequence[Value], xs: Sequence[Value], others: Sequence[Any], **options: str
) -> list[Value]:
    if any(options.values()):
        raise Error("its body writes an input")
    carried = _parts(initial)
    body, taken = _loop_body(g, carried)
    place = body.tensor(body.iterations[-1], INT64)
    items = [body.add("gather", it, place, axis=0) for it in _within(body, _parts(xs))]
    given = _call(body, step, [*_grouped(iter([*taken, *items]), [*initial, *xs]), *_within(body, others)])
    returned = _parts(given) + ([body.all_checks()] if body.checks else [])
    body.module.add_return(returned)
    trips = _parts(xs)[0].dims[0]
    loop = g.add_around(
        [body.module], "loop", *carried, carried=len(carried), trips=trips, defines=body.iterations[-1:]
    )
    results = _results(g, loop, len(returned))
    if body.checks:
        g.checks.append(g.add("reduce_min", g.as_numbers(results[-1]), axes=[0]))
    return _grouped(iter(results), given)


for _table in LOWERINGS, COMPLEX_LOWERINGS:
    _table |= {"higher_order.cond": _cond, "higher_order.while_loop": _while_loop, "higher_order.scan": _scan}
