"""What the tests of the PyTorch back end share. A test module gives the fixtures their names."""

import pytest
import torch

import ingot.torch_backend

QUIET = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
RECENT_EXPORT = pytest.mark.skipif(torch.__version__ < "2.12", reason="this PyTorch's export refuses it")


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return request.param


def compiled(model, dynamic=None, **options):
    """Also gives the list to which each executable is added."""
    built = []
    options.setdefault("strict", True)
    options["on_compile"] = lambda program, exe: built.append(exe)
    return torch.compile(model, backend="ingot", fullgraph=True, dynamic=dynamic, options=options), built


class _Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


def exported(function, x, y, dims=None):
    """The program of a function of two inputs."""
    return ingot.from_torch(torch.export.export(_Function(function), (x, y), dynamic_shapes=dims))
