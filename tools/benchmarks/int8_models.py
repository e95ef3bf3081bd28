"""Files that are quantised to 8 bits, on the CPU, against ONNX Runtime on the same cores.

A value near a tie may round to either code, and that moves all later layers. So the two may differ by as much as
quantising has moved the peer's own results.
"""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization

from . import images, minilm
from .case import Measure, Settings
from .host_race import HostRace
from .results import Result

# Batch and length.
SIZES = [(1, 16), (1, 128), (8, 128)]

Inputs = dict[str, Any]


class _Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Inputs]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self._samples, None)


def _with_qdq(model: Path, sample: Inputs) -> Path:
    """ONNX Runtime's own conversion, with the uint8 activations that its kernels take."""
    result = model.with_name("qdq.onnx")
    if not result.exists():
        logging.disable(logging.WARNING)
        unfinished = model.with_name("unfinished.onnx")
        quantization.quantize_static(
            model, unfinished, _Samples([sample]), per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
        unfinished.rename(result)
    return result


def _race(original: Path, quantized: Path, cases: dict[str, Inputs], settings: Settings) -> list[Result]:
    race, exact = HostRace(quantized, settings), minilm.onnx_runtime(original, threads=2)
    results = []
    for name, inputs in cases.items():
        tolerance = float(np.abs(race.peer.run(None, inputs)[0] - exact.run(None, inputs)[0]).max())
        results.append(race.measure(name, inputs, tolerance, 15, 2))
    return results


def _measure(races: list[tuple[Path, Path, dict[str, Inputs]]], settings: Settings) -> list[Result]:
    return [result for each in races for result in _race(*each, settings)]


def prepare(name: str, settings: Settings) -> Measure:
    sizes = SIZES[:1] if settings.tiny else SIZES
    texts = {f"{name}/minilm/{batch}x{length}": minilm.sentence_batch(batch, length) for batch, length in sizes}
    pictures = {f"{name}/resnet50/b{batch}": images.batch_of(batch, settings) for batch in images.BATCHES}
    resnet = images.exported_resnet50(settings)
    races = [
        (minilm.download(), minilm.download("onnx/model_quantized.onnx"), texts),
        (resnet, _with_qdq(resnet, images.batch_of(2, settings)), pictures),
    ]
    return partial(_measure, races, settings)
