"""From a module of PyTorch with seeded weights to an ONNX file, and the values that it must give."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .case import Settings
from .race import DTYPES, Workload


class Calling(torch.nn.Module):  # type: ignore[misc]
    """A model with tensors as its only arguments and results. `call` takes the model, then those."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *tensors: Any) -> Any:
        return self.call(self.model, *tensors)


def vary_vectors(model: Any) -> Any:
    """Biases and norms start as zeros and ones, which would hide a wrong use of them."""
    for tensor in model.state_dict().values():
        if tensor.ndim == 1 and tensor.is_floating_point():
            tensor += torch.empty_like(tensor).uniform_(-0.1, 0.1)
    return model.eval()


def export(name: str, model: Any, inputs: dict[str, Any], settings: Settings, **options: Any) -> Path:
    """The weights come from a seed, so an export is kept for later runs."""
    folder = settings.exports / f"{name}{'-tiny' if settings.tiny else ''}-torch-{torch.__version__}"
    if not folder.exists():
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        unfinished = Path(tempfile.mkdtemp(dir=settings.exports))
        arguments = tuple(inputs.values())
        torch.onnx.export(
            model, arguments, unfinished / "model.onnx", input_names=list(inputs), verbose=False, **options
        )
        unfinished.rename(folder)
    return folder / "model.onnx"


def converted(tensor: Any, dtype: Any) -> Any:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def in_float32(model: Any, inputs: dict[str, Any]) -> Any:
    """What the model gives with the same rounded weights and inputs, if it computes in float32."""
    return copy.deepcopy(model).float()(*(converted(tensor, torch.float32) for tensor in inputs.values()))


def exported(name: str, model: Any, inputs: dict[str, Any], dtype: str, settings: Settings) -> Workload:
    model = model.to(DTYPES[dtype])
    inputs = {key: converted(tensor, DTYPES[dtype]) for key, tensor in inputs.items()}
    path = export(f"{name}-{dtype}", model, inputs, settings)

    model = model.to(settings.device)
    inputs = {key: tensor.to(settings.device) for key, tensor in inputs.items()}
    reference = in_float32(model, inputs)

    # cuDNN's fastest 16-bit convolutions take channels last.
    layout = torch.contiguous_format if dtype == "fp32" else torch.channels_last
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=layout)
    arguments = [tensor.to(memory_format=layout) if tensor.ndim == 4 else tensor for tensor in inputs.values()]
    return Workload(path, inputs, reference, partial(model, *arguments), "PyTorch")
