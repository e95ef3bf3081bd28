"""`ingot.match`. What each pattern means is tested in C++; here, that each spelling reaches the right one."""

import gc
import re
import weakref

import pytest

import ingot
from ingot import match as m

GRAPH = """
    x = @param "x" : half[2, 3]
    y = @param "y" : half[n]
    two = @literal float[] {2}
    narrow = convert{target_type=half_type}(two)
    twos = multibroadcast{out_lens=[2, 3]}(narrow)
    scaled = mul(x, twos)
    square = mul(scaled, scaled)
    sum = add(square, x)
    turned = transpose{permutation=[1, 0]}(sum)
    total = reduce_sum{axes=[1]}(turned)
    @return(total)
"""


@pytest.fixture
def module():
    return ingot.parse_text(re.sub(r"(?m)^ +(\w+) = .*", r'\g<0> from "\1"', GRAPH)).get_main_module()


def matching(module, pattern):
    return " ".join(ins.origin for ins in module if ins.origin and m.instruction_matches(module, ins, pattern))


PATTERNS = {
    "name": (m.name("add", "transpose"), "sum turned"),
    "name of a set": (m.name({"add", "transpose"}), "sum turned"),
    "name_contains": (m.name_contains("sum"), "total"),
    "none": (m.none(), ""),
    "pointwise": (m.pointwise(m.nargs(2)), "scaled square sum"),
    "reduce": (m.reduce, "total"),
    "broadcast": (m.broadcast(), "twos"),
    "has_attribute": (m.has_attribute("commutative"), "scaled square sum"),
    "has_op_value": (m.has_op_value("target_type", "float16"), "narrow"),
    "same_inputs": (m.same_inputs(m.nargs(2)), "square"),
    "same_input_shapes": (m.same_input_shapes(m.nargs(2)), "scaled square sum"),
    "used_once": (m.none_of(m.used_once), "x y"),
    "is_unused": (m.is_unused, "y"),
    "is_literal": (m.is_literal, "two"),
    "is_constant": (m.is_constant, "two narrow twos"),
    "has_same_value": (m.has_same_value, "two"),
    "has_value": (m.has_value(2.000001), "two narrow twos"),
    "has_value exactly": (m.has_value(2.000001, 0, 0), ""),
    "literal_value_checker": (m.literal_value_checker(lambda values: values > 1), "two narrow twos"),
    "ndim": (m.ndim(0), "two narrow"),
    "nelements": (m.nelements(3), "total"),
    "not_tuple": (m.none_of(m.not_tuple), ""),
    "dynamic_shape": (m.dynamic_shape, "y"),
    "static_shape": (m.none_of(m.static_shape), "y"),
    "broadcast_shape": (m.broadcast_shape, "twos"),
    "transpose_shape": (m.transpose_shape, "turned"),
    "standard_shape": (m.none_of(m.standard_shape), "twos turned"),
    "not_standard_shape": (m.not_standard_shape, "twos turned"),
    "scalar_shape": (m.scalar_shape, "two narrow twos"),
    "where": (m.where(lambda ins: ins.dims == [3, 2]), "turned"),
    "make_basic_fun_matcher": (
        m.make_basic_fun_matcher(lambda _, ins: ins.inputs[-1] if ins.inputs else None)(m.name("@param")),
        "sum",
    ),
    "all_of": (m.all_of(m.name("mul"), m.same_inputs), "square"),
    "any_of": (m.any_of(m.reduce, m.broadcast), "twos total"),
    "any_of[outputs()]": (m.any_of[m.outputs()](m.name("add")), "x square"),
    "all_of[inputs()]": (m.nargs(2)(m.all_of[m.inputs()](m.name("mul"))), "square"),
    "none_of[inputs()]": (m.nargs(2)(m.none_of[m.inputs()](m.name("mul"))), "scaled"),
    "output": (m.output(m.name("add")), "square"),
    "args": (m.args(m.name("@param"), m.any), "scaled"),
    "either_arg": (m.either_arg(0, 1)(m.name("@param"), m.name("mul")), "sum"),
    "any_arg": (m.any_arg(0, 1)(m.name("@param")), "scaled sum"),
    "var": (m.all_of(m.arg(1)(m.any.bind("a")), m.var("a")(m.broadcast)), "scaled"),
    "skip": (m.skip(m.reduce, m.name("transpose"))(m.name("add")), "sum turned total"),
    "skip_output": (m.skip_output(m.name("transpose"))(m.reduce), "sum turned"),
    "skip_broadcasts": (m.skip_broadcasts(m.name("convert")), "narrow twos"),
    "skip_broadcasts_converts": (m.skip_broadcasts_converts(m.is_literal), "two narrow twos"),
    "same_shape": (m.nargs(1)(m.same_shape(m.arg(0))), ""),
    "same_lens": (m.nargs(1)(m.same_lens(m.arg(0))), "narrow"),
    "tree": (m.tree(m.name("mul"), m.broadcast, m.any), ""),
    "unordered_tree": (m.unordered_tree(m.name("mul"), m.broadcast, m.any), "scaled"),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_matches(module, name):
    pattern, expected = PATTERNS[name]
    assert matching(module, pattern) == expected


def test_either_arg_tries_the_other_order_when_a_later_part_fails(module):
    terms = m.either_arg(0, 1)(m.any.bind("first"), m.any.bind("second"))
    found = m.find_match(module, m.name("add")(terms, m.var("first")(m.name("@param"))))
    assert (found.result.origin, found.instructions["first"].origin, found["second"].origin) == ("sum", "x", "square")
    assert found.root is found.result
    assert m.find_match(module, m.name("add")).root is found.root
    assert m.find_match(module, m.name("dot")) is None


def test_the_first_rewrite_that_matches_is_applied(module):
    seen = []
    noting = m.make_match_finder(m.name("mul"), lambda _, found: seen.append(found.root.origin))
    assert m.find_matches(module, m.skip_matches(m.same_inputs(m.nargs(2))), noting) == 2
    assert seen == ["scaled"]


def test_a_pattern_keeps_its_functions_alive_but_not_for_ever(module):
    class Rewrite:
        def __init__(self):
            self.pattern = m.arg(0)(m.any_of(m.where(self.is_sum).bind("sum")))

        def is_sum(self, ins):
            return ins.name == "add"

    pattern = Rewrite().pattern
    gc.collect()
    assert matching(module, pattern) == "turned"
    pattern = weakref.ref(pattern)
    gc.collect()
    assert pattern() is None


def test_mistakes_in_a_pattern_are_named(module):
    with pytest.raises(ZeroDivisionError):
        matching(module, m.where(lambda _: 1 / 0))
    other = ingot.parse_text(GRAPH).get_main_module().get_returns()[0]
    for mistake, words in [
        (lambda: m.name("add")("mul"), "must be a pattern"),
        (lambda: m.any_of[m.output], r"inputs\(\) or outputs\(\)"),
        (lambda: m.arg(-1), "must be from 0"),
        (lambda: m.has_value("1"), "takes a number"),
        (lambda: m.where(m.any), "a function was expected"),
        (lambda: m.find_matches(module, m.any), "a rewrite must be an object"),
        (lambda: m.match_instruction(module, other, m.any), "is not in the module"),
        (lambda: matching(module, m.make_basic_fun_matcher(lambda *_: other)), "is not in the module"),
    ]:
        with pytest.raises(ingot.Error, match=words):
            mistake()
