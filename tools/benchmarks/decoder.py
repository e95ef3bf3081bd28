"""A Llama as people write it in PyTorch, with a cache of its own."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F


@dataclass(frozen=True)
class Sizes:
    width: int
    inner: int
    heads: int
    key_heads: int
    layers: int
    words: int

    @property
    def head(self) -> int:
        return self.width // self.heads


LLAMA_8B = Sizes(4096, 14336, 32, 8, 32, 128256)
LLAMA_1B = Sizes(2048, 8192, 32, 8, 16, 128256)
TINY = Sizes(64, 128, 4, 2, 2, 100)


def _matrix(rows: int, columns: int) -> Any:
    return torch.nn.Parameter(torch.empty(rows, columns, dtype=torch.bfloat16).normal_(0, columns**-0.5))


def _gains(width: int) -> Any:
    return torch.nn.Parameter(torch.empty(width, dtype=torch.bfloat16).uniform_(0.9, 1.1))


def _linear(x: Any, weights: Any) -> Any:
    """The type of `x` decides, so that a reference in float32 needs no copy of the model."""
    return F.linear(x, weights.to(x.dtype))


def _norm(x: Any, gains: Any) -> Any:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * gains.to(x.dtype)


def _rotate(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.float().chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: Sizes, batch: int, length: int) -> None:
        super().__init__()
        self.sizes = sizes
        self.first_norm, self.second_norm = _gains(sizes.width), _gains(sizes.width)
        self.query_key_value = _matrix((sizes.heads + 2 * sizes.key_heads) * sizes.head, sizes.width)
        self.out = _matrix(sizes.width, sizes.width)
        self.gate, self.up = _matrix(sizes.inner, sizes.width), _matrix(sizes.inner, sizes.width)
        self.down = _matrix(sizes.width, sizes.inner)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(batch, sizes.key_heads, length, sizes.head, dtype=torch.bfloat16))

    def forward(self, x: Any, slots: Any, positions: Any, cos: Any, sin: Any, mask: Any) -> Any:
        sizes = self.sizes
        heads = _linear(_norm(x, self.first_norm), self.query_key_value).unflatten(-1, (-1, sizes.head))
        query, key, value = heads.split([sizes.heads, sizes.key_heads, sizes.key_heads], 2)
        query, key = _rotate(query, cos, sin), _rotate(key, cos, sin)
        self.keys[slots[:, None], :, positions] = key.to(self.keys.dtype)
        self.values[slots[:, None], :, positions] = value.to(self.values.dtype)
        if mask is None:
            operands = (it.transpose(1, 2) for it in (query, key, value))
            seen = F.scaled_dot_product_attention(*operands, is_causal=True, enable_gqa=True).transpose(1, 2)
        else:
            # As rows, the heads that share their keys suit all of PyTorch's fused kernels.
            rows = query.reshape(len(x), sizes.key_heads, -1, sizes.head)
            seen = F.scaled_dot_product_attention(rows, self.keys.to(x.dtype), self.values.to(x.dtype), mask)
        x = x + _linear(seen.reshape(x.shape), self.out)
        normed = _norm(x, self.second_norm)
        return x + _linear(F.silu(_linear(normed, self.gate)) * _linear(normed, self.up), self.down)


class Decoder(torch.nn.Module):  # type: ignore[misc]
    """It takes whole prompts for the sequences in `slots`, or one token for each of all sequences."""

    def __init__(self, sizes: Sizes, batch: int, length: int) -> None:
        super().__init__()
        self.length = length
        self.words, self.logits = _matrix(sizes.words, sizes.width), _matrix(sizes.words, sizes.width)
        self.layers = torch.nn.ModuleList(Layer(sizes, batch, length) for _ in range(sizes.layers))
        self.last_norm = _gains(sizes.width)
        angles = torch.arange(length)[:, None] * 500000 ** (-torch.arange(0, sizes.head, 2) / sizes.head)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, tokens: Any, slots: Any, positions: Any, dtype: Any = torch.bfloat16) -> Any:
        """The logits after each sequence's last token."""
        x = F.embedding(tokens, self.words).to(dtype)
        cos, sin = self.cos[positions][:, :, None], self.sin[positions][:, :, None]
        mask = None
        if tokens.shape[1] == 1:
            mask = torch.arange(self.length, device=x.device) <= positions[:, None, None]
        for layer in self.layers:
            x = layer(x, slots, positions, cos, sin, mask)
        return _linear(_norm(x[:, -1], self.last_norm), self.logits)
