"""Tensors that Ingot knows only through DLPack."""

import numpy as np
import pytest

import ingot


class Lender:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldLender(Lender):
    """From before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class OldImmutableLender(OldLender):
    __module__ = "pyarrow.lib"


class CopyingLender(Lender):
    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request, copy=True)


def read_only(array):
    array.flags.writeable = False
    return Lender(array)


def negation(tie=None):
    return ingot.parse_text('x = @param "x" : float[4]  y = neg(x)  @return(y as "y")').compile("cpu", tie=tie)


@pytest.mark.parametrize("lend", [Lender, OldLender])
def test_a_writeable_tensor_is_an_input_or_an_output(lend):
    y = np.zeros(4, np.float32)
    negation().run({"x": lend(np.ones(4, np.float32))}, {"y": lend(y)})
    assert y.tolist() == [-1] * 4


@pytest.mark.parametrize("lend", [read_only, OldImmutableLender, CopyingLender])
def test_a_read_only_tensor_is_read_and_never_written(lend):
    array = np.ones(4, np.float32)
    tensor = lend(array)
    for exe in negation(), negation({"y": "x"}):
        assert exe.run({"x": tensor})[0].tolist() == [-1] * 4
        with pytest.raises(ingot.Error, match=r"output 'y'.*read-only"):
            exe.run({"x": np.ones(4, np.float32)}, {"y": tensor})
    assert array.tolist() == [1] * 4


@pytest.mark.parametrize(("version", "name"), [(None, '"dltensor"'), ((0, 8), '"dltensor"'), ((1, 0), "versioned")])
def test_our_tensor_gives_the_kind_of_capsule_that_is_asked_for(version, name):
    array = np.arange(4, dtype=np.float32)
    tensor = ingot.Tensor(ingot._native.view_buffer(array, "float32"))
    assert name in repr(tensor.__dlpack__(max_version=version))
    assert np.shares_memory(np.from_dlpack(tensor), array)
