"""`ingot.analysis`, `ingot.rewrite`, and the builder's calls for submodules."""

import re

import numpy as np
import pytest

import ingot
from ingot import Shape, analysis, make_op, rewrite
from ingot.testing import check_pass
from migrating import row

LAYER = """
    symbol n 1 100
    x = @param "x" : float[n, 8]
    w = @param "w" : float[8, 8]
    bent = tanh(x)
    product = dot(bent, w)
    minus = neg(product)
    y = max(product, minus)
    @return(y)
"""


def labelled(text):
    program = ingot.parse_text(re.sub(r"(?m)^ +(\w+) = .*", r'\g<0> from "\1"', text))
    module = program.get_main_module()
    return program, module, {ins.origin: ins for ins in module}


def grouping(module):
    rewrite.fuse_group(module, (ins for ins in module if not ins.name.startswith("@")))


def test_dominators_and_liveness():
    _, module, at = labelled(LAYER)
    before, after = analysis.compute_dominator(module), analysis.compute_post_dominator(module)
    assert before.immediate(at["y"]) is at["product"]
    assert before.immediate(at["product"]) is None
    assert after.strictly_dominate(at["y"], at["x"])
    assert not after.strictly_dominate(at["minus"], at["product"])
    assert analysis.reaches(at["x"], at["y"])
    assert not analysis.reaches(at["w"], at["bent"])
    assert analysis.live_ranges(module)[at["product"]] == (3, 5)


def test_sizes_and_costs():
    _, module, at = labelled(LAYER)
    n = at["x"].dims[0]
    assert analysis.size_ranges(module) == {"n": (1, 100)}
    assert analysis.size_range(2 * n + 1) == (3, 201)
    assert analysis.estimate_cost(at["product"]) == (128 * n, 64 * n + 256)
    assert analysis.estimate_cost(module).flops == 152 * n
    assert analysis.typical_value(analysis.estimate_fused_cost(module).bytes) == 64 * 24 + 256

    _, module, at = labelled("""
        x = @param "x" : int64[a]
        count = iota{length=b}()
        y = add(x, count)""")
    [check] = analysis.size_checks(module)
    assert check.message.startswith("node 'y'")
    assert analysis.compute_value_bounds(module) == {at["count"]: (0, at["count"].dims[0] - 1)}


def test_constants_are_evaluated():
    _, _, at = labelled("""
        x = @param "x" : float[2]
        k = @literal float[2] {1, 4}
        root = sqrt(k)
        y = add(x, root)""")
    assert at["root"].eval().tolist() == [1, 2]
    assert not at["y"].can_eval()
    assert at["y"].eval() is None


def test_a_subgraph_is_a_program_and_can_be_inlined():
    _, module, at = labelled(LAYER)
    part = rewrite.extract_subgraph([at["y"], at["minus"]])
    assert (part.inputs, part.results) == ([at["product"]], [at["y"]])
    assert (part.program.compile("ref").run({"x0": -np.ones((1, 8), np.float32)})[0] == 1).all()
    [copy] = rewrite.insert_inline(module, at["product"], part.body, [at["bent"]])
    assert copy.name == "max"
    assert copy.inputs[0] is at["bent"]


def test_a_group_is_one_kernel(target):
    program = ingot.parse_text(LAYER)
    exe = program.compile(target, extra_passes=[grouping])
    assert target == "ref" or (len(program.compile(target).kernels), len(exe.kernels)) == (2, 1)
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((5, 8), np.float32), rng.standard_normal((8, 8), np.float32)
    np.testing.assert_allclose(exe.run({"x": x, "w": w})[0], abs(np.tanh(x) @ w), atol=1e-5)


def test_a_group_has_a_body_that_can_be_inlined():
    kept = []

    def opening(module):
        [group] = [ins for ins in module if ins.name == "group"]
        kept.extend(group.module_inputs)
        assert [ins.name for ins in kept[0]][2:] == ["tanh", "dot", "neg", "max", "@return"]
        rewrite.inline_body(module, group)

    check_pass([grouping, opening], LAYER, LAYER)
    with pytest.raises(ingot.Error, match="is void"):
        str(kept[0])


@row("create_module, add_instruction(op, args, mod_args), ins.shape()")
def test_branches_are_built_in_the_spelling_of_migraphx(capsys):
    program = ingot.Program()
    main = program.get_main_module()
    which = main.add_parameter("which", Shape(np.bool_, [1]))
    x = main.add_parameter("x", Shape(np.float32, [2]))
    first, second = program.create_module("first"), main.create_module("second")
    first.add_return(args=[first.add_instruction(make_op("neg"), args=[x])])
    second.add_return([second.add_literal(data=np.float32([7, 8]))])
    chosen = main.add_instruction(make_op("if"), [which], [first, second])
    y = main.add_instruction(op=make_op("get_tuple_elem", index=0), args=[chosen], mod_args=[])
    main.add_return([x])
    main.replace_return([y])

    assert chosen.module_inputs == [first, second]
    assert first.name() == "first"
    assert (y.name(), y.op().name(), y.op().values()) == ("get_tuple_elem", "get_tuple_elem", {"index": 0})
    assert (y.inputs(), chosen.outputs(), y.shape().lens()) == ([chosen], [y], [2])
    main.print()
    assert capsys.readouterr().out == f"{main}\n"
    exe = program.compile("cpu")
    results = [exe.run({"which": np.array([flag]), "x": np.float32([1, 2])})[0].tolist() for flag in (True, False)]
    assert results == [[-1, -2], [7, 8]]


def test_mistakes_with_the_tools_are_named():
    _, module, at = labelled(LAYER)
    _, other, theirs = labelled(LAYER)
    for mistake, words in [
        (lambda: rewrite.fuse_group(module, at["y"]), "a list of instructions"),
        (lambda: rewrite.fuse_group(module, [theirs["y"]]), "not in the module"),
        (lambda: rewrite.fuse_group(module, [at["bent"], at["y"]]), "lies between its members"),
        (lambda: rewrite.extract_subgraph([]), "at least one op"),
        (lambda: analysis.compute_dominator(ingot.Program()), "must be an ingot.Module"),
        (lambda: module.add_instruction(make_op("group"), [], [other]), "create_module of the same program"),
        (lambda: module.add_instruction(make_op("group"), [], [module]), "a submodule of itself"),
        (lambda: module.add_instruction(make_op("neg"), at["x"], args=[at["x"]]), "the inputs must be given once"),
    ]:
        with pytest.raises(ingot.Error, match=words):
            mistake()
