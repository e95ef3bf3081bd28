"""Building programs and writing passes in Python."""

import gc

import ml_dtypes
import numpy as np
import pytest

import ingot
from api_models import WEIGHTS, check_classifier, classifier, sample
from ingot import Shape, make_op, match

SUMS = """
    x = @param "x" : float[n]
    y = @param "y" : float[n]
    once = neg(x)
    a = add(once, y)
    twice = neg(y)
    b = add(x, twice)
    @return(a, b, twice)
"""


class AddOfNegation:
    def matcher(self):
        negation = match.name("neg")(match.used_once()).bind("neg")
        return match.name("add")(match.either_arg(0, 1)(negation, match.any().bind("other")))

    def apply(self, module, found):
        module.replace_instruction(found.root, make_op("sub"), found["other"], found["neg"].inputs[0])


class Subtracting:
    name = "subtracting"

    def apply(self, module):
        self.matches = match.find_matches(module, AddOfNegation())


def names_in(program):
    return [ins.name for ins in program.get_main_module() if not ins.name.startswith("@")]


def test_a_built_program_runs_at_every_size(target):
    program = ingot.Program()
    m = program.get_main_module()
    x = m.add_parameter("x", Shape(np.float32, ["batch", 24]))
    weights = WEIGHTS.T.copy().T
    logits = m.add_instruction(make_op("dot"), x, m.add_literal(weights))
    weights[:] = 0
    scores = m.add_instruction(make_op("softmax", axis=-1), [logits])
    m.add_return([scores, m.add_instruction(make_op("neg"), x)], ["scores", "negated"])

    exe = program.compile(target)
    assert [(it.name, it.dims) for it in exe.outputs] == [("scores", ("batch", 16)), ("negated", ("batch", 24))]
    for batch in (1, 7):
        check_classifier(exe.run({"x": sample(batch)}), sample(batch))


def test_sizes_are_expressions():
    n = ingot.symbol("n", 1, 64)
    assert (2 * n + 6) // 2 - n == 3
    assert {n + 1: "found"}[1 + n] == "found"
    m = ingot.Program().get_main_module()
    x = m.add_parameter("x", Shape("float16", [n, 6]))
    y = m.add_instruction(make_op("reshape", dims=[2 * n, 3]), x)
    assert y.shape == Shape(np.float16, [n * 2, 3])
    assert (y.inputs, x.outputs, m.get_returns(), m.get_parameter("x")) == ([x], [y], [y], x)


@pytest.mark.parametrize("dtype", ["bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)])
def test_attributes_and_literals_read_back(dtype):
    assert make_op("convert", target_type=dtype).attributes == {"target_type": ml_dtypes.bfloat16, "saturate": 1}
    assert make_op("pooling", mode="max", lengths=np.array([2, 3])).attributes["lengths"] == [2, 3]
    assert make_op("leaky_relu", alpha=np.float32(0.5)).attributes == {"alpha": 0.5}
    values = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16).T
    np.testing.assert_array_equal(ingot.Program().get_main_module().add_literal(values).get_literal(), values)


def test_a_pass_in_python_rewrites_only_what_matches():
    program, own = ingot.parse_text(SUMS), Subtracting()
    ingot.run_passes(program, ["fold_constants", own])
    assert (own.matches, names_in(program)) == (1, ["sub", "neg", "add"])
    x, y = np.float32([1, 2]), np.float32([10, 30])
    np.testing.assert_array_equal(program.compile("ref").run({"x": x, "y": y}), [y - x, x - y, -y])


def test_extra_passes_change_the_executable_and_not_the_program():
    def double_products(module):
        for ins in module:
            if ins.name == "dot":
                assert ins.origin == "project"
                doubled = module.insert_instruction(ins.outputs[0], make_op("add"), ins, ins)
                module.replace_instruction(ins.outputs[0], ins.outputs[0].op, doubled)

    program, x = ingot.parse_onnx(classifier()), sample(3)
    scores, _ = program.compile("cpu", extra_passes=[double_products]).run({"x": x})
    check_classifier([scores, -2 * x], 2 * x)
    check_classifier(program.compile("cpu").run({"x": x}), x)


def test_a_failing_pass_is_named_and_leaves_the_program_as_it_was():
    def cyclic(module):
        first, *_, last = [ins for ins in module if ins.name in ("neg", "add")]
        module.replace_instruction(first, make_op("neg"), last)

    program = ingot.parse_text(SUMS)
    before, module = str(program), program.get_main_module()
    with pytest.raises(ingot.Error, match=r"in the pass cyclic: .* comes before its input"):
        ingot.run_passes(program, [Subtracting(), cyclic])
    with pytest.raises(ingot.Error, match="in the pass <lambda>: ZeroDivisionError") as caught:
        ingot.run_passes(program, [lambda _: 1 / 0])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert str(program) == before
    assert len(module.get_returns()) == 3


def test_no_instruction_dangles():
    program, kept = ingot.parse_text(SUMS), []
    [earlier, *_] = program.get_main_module().get_returns()
    ingot.run_passes(program, [kept.extend])
    with pytest.raises(ingot.Error, match="passes have rewritten its program"):
        _ = earlier.inputs
    with pytest.raises(ingot.Error, match="lent to the pass extend"):
        _ = kept[0].name

    [last, *_] = program.get_main_module().get_returns()
    del program
    gc.collect()
    assert [it.name for it in last.inputs] == ["neg", "@param"]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m, x: make_op("sine"), "sine"),
        (lambda m, x: make_op("softmax", axes=1), "axes"),
        (lambda m, x: make_op("softmax", axis=None), "'axis' must be a number"),
        (lambda m, x: m.add_instruction("neg", x), "make_op"),
        (lambda m, x: m.add_instruction(make_op("add"), x, 1), "ingot.Instruction, not int"),
        (lambda m, x: m.add_instruction(make_op("dot"), x, x), "dot of"),
        (lambda m, x: ingot.Program().get_main_module().add_return(x), "not a value of the module"),
        (lambda m, x: m.add_parameter("x", x.shape), "already"),
        (lambda m, x: Shape("complex64", [1]), "no element type"),
        (lambda m, x: Shape("int8", [-1]), "dimension"),
        (lambda m, x: x.get_literal(), "literal"),
        (lambda m, x: ingot.run_passes(ingot.parse_text(SUMS), ["nothing"]), "nothing"),
        (lambda m, x: ingot.run_passes(ingot.parse_text(SUMS), [Subtracting]), "a pass must be"),
        (lambda m, x: ingot.Program().compile("cpu"), "no outputs"),
    ],
)
def test_misuse_is_an_error_that_names_the_cause(action, message):
    m = ingot.Program().get_main_module()
    with pytest.raises(ingot.Error, match=message):
        action(m, m.add_parameter("x", Shape("float32", [2, 3])))
