"""`ingot.from_torch` against the model that was exported."""

import pickle

import numpy as np
import pytest
import torch
import transformers
from torch.export import Dim, export

import ingot
from programs import BUILD, run
from torch_compiling import QUIET, RECENT_EXPORT, exported, fresh  # noqa: F401 (a fixture)

pytestmark = QUIET


def compiled(function, *inputs, dims=None):
    return exported(function, *inputs, dims).compile("cpu")


@RECENT_EXPORT
def test_a_language_model_serves_every_size(target):
    config = transformers.BertConfig(
        vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=48
    )
    model = transformers.BertModel(config).eval()
    sizes = {0: Dim("batch", min=1, max=64), 1: Dim("seq", min=1, max=512)}
    ids = torch.randint(50, (3, 7))
    traced = export(model, (ids,), {"return_dict": False}, dynamic_shapes={"input_ids": sizes, "return_dict": None})
    exe = ingot.from_torch(traced).compile(target)
    assert exe.inputs[0].dims == ("input_ids_dim0", "input_ids_dim1")
    for dims in (1, 1), (2, 40):
        ids = torch.randint(50, dims)
        for result, expected in zip(exe.run({"input_ids": ids.numpy()}), model(ids, return_dict=False), strict=True):
            np.testing.assert_allclose(result, expected, atol=1e-5)


def test_a_pt2_file_becomes_an_executable_that_needs_no_python(tmp_path):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU()).eval()
    x = torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last)
    torch.export.save(export(model, (x,), dynamic_shapes=[{0: Dim("n")}]), tmp_path / "model.pt2")
    ingot.from_torch(tmp_path / "model.pt2").compile("cpu").save(tmp_path / "model.ingot")
    x = torch.randn(5, 3, 6, 6)
    np.save(tmp_path / "x.npy", x.numpy())
    run(BUILD / "bin/ingot", "run", "model.ingot", "--input", "input=x.npy", "--output-dir", "out", cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "out/output0.npy"), model(x), atol=1e-5)


def test_what_the_model_writes_is_an_input_and_an_output():
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))
            self.step = torch.tensor([1.0, 10.0])

        def forward(self, x, factor):
            self.total.add_(self.step)
            x.mul_(factor)
            return {"sum": x.sum() + self.total, "nothing": None, "length": len(x)}

    program = ingot.from_torch(export(Counting(), (torch.ones(4), 3), dynamic_shapes=({0: Dim.AUTO}, None)))
    exe = program.compile("cpu", tie={"*.new": "*"})
    inputs = {"x": np.ones(4, np.float32), "total": np.zeros(2, np.float32)}
    exe.run(inputs)
    results = exe.run(inputs)
    assert [it.tolist() for it in results[:2]] == [[38, 56], 4]
    assert inputs["total"].tolist() == results["total.new"].tolist() == [2, 20]
    assert pickle.loads(pickle.dumps(results))["x.new"].tolist() == [9] * 4
    with pytest.raises(ingot.Error, match="no output 'total'; the outputs are"):
        results["total"]


def test_a_call_against_the_exports_assumptions_is_an_error():
    def branching(x, y):
        return x + 1 if x.shape[0] > y.shape[0] and x.shape[0] % 3 == 0 else x

    exe = compiled(branching, torch.ones(6), torch.ones(4), dims=({0: Dim.AUTO}, {0: Dim.AUTO}))
    assert exe.run({"x": torch.ones(9), "y": torch.ones(2)})[0].tolist() == [2] * 9
    for x, y, message in (7, 2, "% 3"), (6, 6, " > "), (3, 1, "y"):
        with pytest.raises(ingot.Error, match=message):
            exe.run({"x": torch.ones(x), "y": torch.ones(y)})


def test_derived_sizes_and_assertions():
    def joined(x, y):
        torch._assert_async((x > 0).all(), "x must be positive")
        return x.view(-1, 2).sum(1) * y

    n = Dim("n", min=1)
    exe = compiled(joined, torch.ones(6), torch.ones(3), dims=({0: 2 * n}, {0: n}))
    assert [it.tolist() for it in exe.run({"x": torch.ones(4), "y": torch.ones(2)})] == [[2, 2]]
    with pytest.raises(ingot.Error, match="x must be positive"):
        exe.run({"x": -torch.ones(4), "y": torch.ones(2)})
    with pytest.raises(ingot.Error, match=r"input '[xy]'"):
        exe.run({"x": torch.ones(4), "y": torch.ones(3)})


def test_what_it_cannot_read_says_why(tmp_path):
    with pytest.raises(ingot.Error, match=r"aten.igamma.default \(.*\.py:\d+\): it has no lowering"):
        compiled(lambda x, y: x.igamma(y), torch.ones(2), torch.ones(2))
    with pytest.raises(ingot.Error, match="integer that changes between calls"):
        compiled(lambda x, y: x + y, torch.ones(2), 5, dims=(None, Dim.DYNAMIC))
    with pytest.raises(ingot.Error, match=r"takes what torch\.export\.export gives"):
        ingot.from_torch(torch.nn.ReLU())
    torch.save(torch.ones(2), tmp_path / "weights.pt")
    (tmp_path / "empty.pt2").touch()
    for name in "absent.pt2", "weights.pt", "empty.pt2":
        with pytest.raises(ingot.Error, match=f"{name}: it cannot be read"):
            ingot.from_torch(tmp_path / name)
