"""From a module of PyTorch with seeded weights to an ONNX file, and the values that it must give."""

import contextlib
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
        # Another case of the same model may have been quicker.
        with contextlib.suppress(OSError):
            unfinished.rename(folder)
    return folder / "model.onnx"


def converted(tensor: Any, dtype: Any) -> Any:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def in_float32(model: Any, inputs: dict[str, Any]) -> Any:
    """What the model gives with the same rounded weights and inputs, if it computes in float32."""
    return copy.deepcopy(model).float()(*(converted(tensor, torch.float32) for tensor in inputs.values()))


def with_channels_last(model: Any, inputs: dict[str, Any]) -> list[Any]:
    """cuDNN's fastest 16-bit convolutions take channels last. It changes the model, and gives its arguments."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.conv._ConvNd) and layer.weight.ndim in layouts:
            layer.to(memory_format=layouts[layer.weight.ndim])
    return [it.to(memory_format=layouts.get(it.ndim, torch.preserve_format)) for it in inputs.values()]


def exported(name: str, model: Any, inputs: dict[str, Any], dtype: str, settings: Settings) -> Workload:
    model = model.to(DTYPES[dtype])
    inputs = {key: converted(tensor, DTYPES[dtype]) for key, tensor in inputs.items()}
    path = export(f"{name}-{dtype}", model, inputs, settings)

    model = model.to(settings.device)
    inputs = {key: tensor.to(settings.device) for key, tensor in inputs.items()}
    reference = in_float32(model, inputs)
    arguments = list(inputs.values()) if dtype == "fp32" else with_channels_last(model, inputs)
    return Workload(path, inputs, reference, partial(model, *arguments), "PyTorch")
