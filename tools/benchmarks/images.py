"""ResNet-50 in float32 on the CPU, compiled once, against ONNX Runtime on the same cores."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .case import Measure, Settings
from .exports import export
from .host_race import HostRace
from .networks import folded_resnet50, images
from .results import Result

BATCHES = [1, 8]
SIDE = 224
# As a share of the largest logit, since seeded weights give logits of any size.
TOLERANCE = 1e-5


def batch_of(batch: int, settings: Settings) -> dict[str, Any]:
    return {key: tensor.numpy() for key, tensor in images(batch, SIDE, settings).items()}


def _measure(name: str, model: Path, settings: Settings) -> list[Result]:
    race = HostRace(model, settings)
    results = []
    for batch in BATCHES:
        inputs = batch_of(batch, settings)
        tolerance = TOLERANCE * float(np.abs(race.peer.run(None, inputs)[0]).max())
        results.append(race.measure(f"{name}/b{batch}", inputs, tolerance, 7, 5 if batch == 1 else 1))
    return results


def exported_resnet50(settings: Settings) -> Path:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    network, example = folded_resnet50(settings), images(2, SIDE, settings)
    return export("folded-resnet50-any-fp32", network, example, settings, dynamic_shapes=[{0: "batch"}])


def prepare(name: str, settings: Settings) -> Measure:
    return partial(_measure, name, exported_resnet50(settings), settings)
