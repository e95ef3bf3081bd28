"""Whole language models through the PyTorch back end: requests to Llama-8B's shape, and one token of a 1B model."""

import resource
import time
from functools import partial
from typing import Any

import torch

import ingot.torch_backend  # noqa: F401 (it registers)

from . import decoder, race
from .backend import seconds_for, time_by_the_clock
from .backend_cases import REQUESTS, TOKEN
from .case import Measure, Settings
from .results import Result
from .whole_models import profile_kernels


class Greedy(torch.nn.Module):  # type: ignore[misc]
    """The logits, and the next step's tokens and positions."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, slots: Any, positions: Any) -> tuple[Any, Any, Any]:
        logits = self.model(tokens, slots, positions)
        return logits, logits.argmax(-1, keepdim=True), positions[:, -1:] + 1


class Requests:
    """Each prompt has a call of its own, and then all sequences take their steps together."""

    def __init__(self, name: str, sizes: decoder.Sizes, batch: int, settings: Settings) -> None:
        self._result, self._settings = Result(name), settings
        self._length, self._steps = (12, 4) if settings.tiny else (512, 8) if name == TOKEN else (2048, 128)
        with torch.device(settings.device):
            self._model = decoder.Decoder(decoder.TINY if settings.tiny else sizes, batch, self._length + self._steps)
            self._slots = torch.arange(batch)
            positions = torch.arange(self._length)[None]
            tokens = torch.randint(len(self._model.words), (batch, self._length))
            self._prompts = [(tokens[[i]], self._slots[[i]], positions) for i in range(batch)]
            self._step = (tokens[:, :1].clone(), self._slots, torch.full((batch, 1), self._length))
        self._compiled = torch.compile(Greedy(self._model), backend="ingot", dynamic=False)
        start = time.perf_counter()
        for arguments in (self._step,) if name == TOKEN else (self._prompts[0], self._step):
            self._check(arguments)
        if name != TOKEN:
            # PyTorch compiles again for a step's own results, if they have other strides than its first inputs.
            self._serve(3)
        self._result.compile_seconds = time.perf_counter() - start

    def _check(self, arguments: tuple[Any, ...]) -> None:
        result, reference = self._result, self._model(*arguments, torch.float32)
        result.peer_error = max(race.relative_error(self._model(*arguments), reference), result.peer_error or 0)
        result.error = max(race.relative_error(self._compiled(*arguments)[0], reference), result.error or 0)
        race.compare(result)

    def _serve(self, steps: int) -> None:
        firsts = [self._compiled(*prompt)[1:] for prompt in self._prompts]
        tokens, positions = (torch.cat(it) for it in zip(*firsts, strict=True))
        for _ in range(steps - 1):
            _, tokens, positions = self._compiled(tokens, self._slots, positions)

    def measure(self) -> list[Result]:
        result, settings = self._result, self._settings
        step = partial(self._compiled, *self._step)
        weights = sum(it.nbytes for it in self._model.parameters())
        if result.name == TOKEN:
            # Of the table of words, a step reads one row.
            half = torch.randn((weights - self._model.words.nbytes) // 4, dtype=torch.half, device=settings.device)
            stream = partial(torch.neg, half, out=torch.empty_like(half))
            result.milliseconds, result.peer_milliseconds = time_by_the_clock([step, stream], settings)
            result.note = "torch.neg on as many bytes"
        else:
            prompt = partial(self._compiled, *self._prompts[0])
            prompt_ms, step_ms = time_by_the_clock([prompt, step], settings)
            seconds = seconds_for(partial(self._serve, self._steps), 1, settings)
            host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / weights
            result.milliseconds = 1e3 * seconds
            result.note = f"{len(self._prompts) * self._steps / seconds:.0f} tokens/s; a prompt {prompt_ms:.3g} ms, "
            result.note += f"a step {step_ms:.3g} ms; the host's memory is {host:.2f} of the weights"
        if settings.profile:
            result.profile = profile_kernels(step)
        return [result]


def prepare(name: str, settings: Settings) -> Measure:
    race.configure_torch()
    return Requests(
        name, decoder.LLAMA_1B if name == TOKEN else decoder.LLAMA_8B, REQUESTS.get(name, 1), settings
    ).measure
