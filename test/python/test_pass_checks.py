"""`ingot.testing`."""

import numpy as np
import pytest

import ingot
from ingot.testing import check_pass, check_pass_leaves

X = 'x = @param "x" : float[n] '


def renaming(old, new):
    def rename(module):
        for ins in module:
            if ins.name == old:
                module.replace_instruction(ins, ingot.make_op(new), ins.inputs)

    return rename


def test_a_pass_is_checked_by_its_text():
    check_pass(renaming("max", "min"), X + "a = max(x, x)", X + "b = min(x, x)")
    check_pass(["simplify_algebra", renaming("max", "min")], X + "a = max(x, x)", X + "b = min(x, x)")
    check_pass_leaves(renaming("max", "min"), X + "a = add(x, x)")
    with pytest.raises(ingot.Error, match=r"(?s)rename gave:.*min\(v0, v0\).*expected:.*max\(v0, v0\)"):
        check_pass_leaves(renaming("max", "min"), X + "a = max(x, x)")


def test_a_pass_is_checked_on_ref():
    arguments = renaming("sin", "tanh"), X + "a = sin(x)", X + "a = tanh(x)"
    with pytest.raises(ingot.Error, match="on ref the results differ"):
        check_pass(*arguments)
    small = {"x": np.float32([0.1, -0.05])}
    check_pass(*arguments, atol=1e-3, inputs=small)
    with pytest.raises(ingot.Error, match="on ref the results differ"):
        check_pass(*arguments, rtol=1e-5, inputs=small)


def test_mistakes_in_a_check_are_named():
    with pytest.raises(ingot.Error, match="in the pass <lambda>: ZeroDivisionError"):
        check_pass_leaves(lambda _: 1 / 0, X)
    with pytest.raises(ingot.Error, match="text must be a string"):
        check_pass_leaves("fuse", ingot.Program())
    with pytest.raises(ingot.Error, match="atol must be a number"):
        check_pass("fuse", X, X, atol=-1)
