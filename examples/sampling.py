"""Sampling as part of a compiled step, so that only tokens leave the device. It needs PyTorch."""

from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Sampling:
    """They mean what they do in transformers. A temperature of 0 takes the likeliest token."""

    temperature: float = 0.0
    top_k: int = 50
    top_p: float = 1.0
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and self.top_k >= 1 and 0 < self.top_p <= 1 and self.repetition_penalty > 0):
            raise ValueError(f"{self} needs temperature >= 0, top_k >= 1, 0 < top_p <= 1 and repetition_penalty > 0")

    def row(self, uniform: float) -> list[float]:
        """A row of `sample`'s settings, with a random number from 0 up to 1."""
        return [self.temperature, self.top_k, self.top_p, self.repetition_penalty, uniform]


def sample(logits: Any, seen: Any, settings: Any, most: int) -> Any:
    """A token for each row. `seen` has the tokens to penalise, in any number of copies. No `top_k` may pass `most`."""
    temperature, top_k, top_p, penalty, uniform = settings[:, :, None].unbind(1)
    logits = logits.float()
    repeated = logits.gather(1, seen)
    logits = logits.scatter(1, seen, torch.where(repeated < 0, repeated * penalty, repeated / penalty))
    best, tokens = logits.topk(min(most, logits.shape[1]))
    allowed = torch.arange(best.shape[1], device=best.device) < torch.where(temperature > 0, top_k, 1)
    shares = torch.where(allowed, (best - best[:, :1]) / temperature.clamp(min=1e-30), -torch.inf).softmax(1)
    shares = torch.where(shares.cumsum(1) - shares < top_p, shares, 0)
    ends = shares.cumsum(1)
    passed = (ends <= uniform * ends[:, -1:]) & (shares > 0)
    return tokens.gather(1, torch.minimum(passed.sum(1), (shares > 0).sum(1) - 1)[:, None])[:, 0]
