"""MiniLM with its real weights on the CPU, compiled once, against ONNX Runtime on the same cores."""

from functools import partial

from . import minilm
from .case import Measure, Settings
from .host_race import HostRace
from .results import Result

# Batch and length.
SIZES = [(1, 1), (1, 16), (1, 128), (1, 512), (3, 45), (8, 128), (32, 16), (32, 128), (32, 512)]


def _measure(name: str, settings: Settings) -> list[Result]:
    race = HostRace(minilm.download(), settings)
    results = []
    for batch, length in SIZES[:2] if settings.tiny else SIZES:
        inputs = minilm.sentence_batch(batch, length)
        rounds, calls = (7, 5) if batch * length <= 512 else (3, 1)
        results.append(race.measure(f"{name}/{batch}x{length}", inputs, minilm.TOLERANCE, rounds, calls))
    return results


def prepare(name: str, settings: Settings) -> Measure:
    minilm.download()
    return partial(_measure, name, settings)
