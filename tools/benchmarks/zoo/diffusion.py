"""The parts of Stable Diffusion and of Flux."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .network import Layers, Network, attend, attention, keep_scale, split_heads


def _normed_convolution(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.GroupNorm(32, inputs, 1e-6), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


def _residual_block(inputs: int, outputs: int, time_width: int = 0) -> Any:
    def call(it: Any, x: Any, time: Any = None) -> Any:
        inner = it.first(x)
        if time_width:
            inner = inner + it.time(functional.silu(time))[:, :, None, None]
        return it.skip(x) + it.second(inner)

    return Layers(
        call,
        first=_normed_convolution(inputs, outputs),
        time=nn.Linear(time_width, outputs) if time_width else None,
        second=_normed_convolution(outputs, outputs),
        skip=nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1),
    )


def _on_pixels(width: int, inner: Any) -> Any:
    """Adds to an image what `inner` makes of its pixels as tokens."""

    def call(it: Any, x: Any, *context: Any) -> Any:
        return x + it.inner(it.norm(x).flatten(2).transpose(1, 2), *context).transpose(1, 2).reshape(x.shape)

    return Layers(call, norm=nn.GroupNorm(32, width, 1e-6), inner=inner)


def _doubling(width: int) -> Any:
    return nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1))


def vae_decoder(tiny: bool) -> Network:
    """Stable Diffusion's decoder, to one image of 512 by 512."""
    top, *_ = widths = [64, 64, 32] if tiny else [512, 512, 512, 256, 128]
    layers = [nn.Conv2d(4, 4, 1), nn.Conv2d(4, top, 3, padding=1), _residual_block(top, top)]
    layers += [_on_pixels(top, Layers(lambda it, x: it.head(x, x, x), head=attention(top, 1)))]
    layers += [_residual_block(top, top)]
    for level, (inputs, outputs) in enumerate(pairwise(widths)):
        layers += [_doubling(inputs)] if level else []
        layers += [_residual_block(it, outputs) for it in (inputs, outputs, outputs)[: 1 if tiny else 3]]
    module = nn.Sequential(*layers, _normed_convolution(widths[-1], 3))
    return Network(keep_scale(module, 1), {"latent": torch.randn(1, 4, *[8 if tiny else 64] * 2)})


def _prompted_block(inputs: int, width: int, time_width: int, prompt_width: int) -> Any:
    def transform(it: Any, x: Any, prompt: Any) -> Any:
        x = it.first(x)
        x = x + it.own(*[it.norms[0](x)] * 3)
        x = x + it.cross(it.norms[1](x), prompt, prompt)
        value, gate = it.up(it.norms[2](x)).chunk(2, -1)
        return it.last(x + it.down(value * functional.gelu(gate)))

    transformer = Layers(
        transform,
        first=nn.Linear(width, width),
        norms=[nn.LayerNorm(width) for _ in range(3)],
        own=attention(width, 8),
        cross=attention(width, 8, prompt_width),
        up=nn.Linear(width, 8 * width),
        down=nn.Linear(4 * width, width),
        last=nn.Linear(width, width),
    )
    return Layers(
        lambda it, x, time, prompt: it.transformer(it.block(x, time), prompt),
        block=_residual_block(inputs, width, time_width),
        transformer=_on_pixels(width, transformer),
    )


def unet(tiny: bool) -> Network:
    """Stable Diffusion 1.5's three levels with attention, with one block on each side, for two latents of 64 by 64."""
    unit, side, prompt_width = (32, 8, 48) if tiny else (320, 64, 768)

    def call(it: Any, x: Any, time: Any, prompt: Any) -> Any:
        fine = it.blocks[0](it.first(x), time, prompt)
        middle = it.blocks[1](it.down[0](fine), time, prompt)
        coarse = it.blocks[2](it.down[1](middle), time, prompt)
        middle = it.blocks[3](torch.cat([it.up[1](coarse), middle], 1), time, prompt)
        return it.last(it.blocks[4](torch.cat([it.up[0](middle), fine], 1), time, prompt))

    widths = ((1, 1), (1, 2), (2, 4), (6, 2), (3, 1))
    module = Layers(
        call,
        first=nn.Conv2d(4, unit, 3, padding=1),
        blocks=[_prompted_block(i * unit, o * unit, 4 * unit, prompt_width) for i, o in widths],
        down=[nn.Conv2d(n * unit, n * unit, 3, 2, 1) for n in (1, 2)],
        up=[_doubling(n * unit) for n in (2, 4)],
        last=_normed_convolution(unit, 4),
    )
    shapes = {"latent": (2, 4, side, side), "time": (2, 4 * unit), "prompt": (2, 77, prompt_width)}
    return Network(keep_scale(module, 1), {name: torch.randn(shape) for name, shape in shapes.items()})


def _modulated(x: Any, shift: Any, scale: Any) -> Any:
    return functional.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift


def _rotated_attention(query: Any, key: Any, value: Any, cosines: Any, sines: Any) -> Any:
    def rotate(x: Any) -> Any:
        real, imaginary = x.unflatten(-1, (-1, 2)).unbind(-1)
        turned = torch.stack([-imaginary, real], -1).flatten(3)
        return (x.float() * cosines + turned.float() * sines).to(x.dtype)

    return attend(rotate(query), rotate(key), value)


def _stream(width: int, heads: int, modulations: int, **more: Any) -> Any:
    """It gives the normed tokens, their queries, keys and values, and the modulations that it has not used."""

    def call(it: Any, x: Any, vector: Any) -> Any:
        shift, scale, *rest = it.modulation(functional.silu(vector))[:, None].chunk(modulations, -1)
        x = _modulated(x, shift, scale)
        query, key, value = (split_heads(part, heads) for part in it.projection(x).chunk(3, -1))
        return x, (it.norms[0](query), it.norms[1](key), value), rest

    return Layers(
        call,
        modulation=nn.Linear(width, modulations * width),
        projection=nn.Linear(width, 3 * width),
        norms=[nn.RMSNorm(width // heads, 1e-6) for _ in range(2)],
        up=nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh")),
        **more,
    )


def flux(tiny: bool) -> Network:
    """One of Flux's double blocks and one single block, on the 4,096 tokens of an image and the 512 of a prompt."""
    heads, size, patches, words = (2, 32, 16, 8) if tiny else (24, 128, 4096, 512)
    width = heads * size

    def call(it: Any, prompt: Any, image: Any, vector: Any, angles: Any) -> Any:
        angles = angles.float().repeat_interleave(2, -1)
        turn = angles.cos(), angles.sin()
        begun = [stream(x, vector) for stream, x in zip(it.streams, (prompt, image), strict=True)]
        joint = [torch.cat(parts, 2) for parts in zip(begun[0][1], begun[1][1], strict=True)]
        attended = _rotated_attention(joint[0], joint[1], joint[2], *turn).split([words, patches], 1)
        ended = []
        for index, tokens in enumerate((prompt, image)):
            stream, (gate, shift, scale, last_gate) = it.streams[index], begun[index][2]
            x = tokens + gate * stream.out(attended[index])
            ended.append(x + last_gate * stream.down(stream.up(_modulated(x, shift, scale))))
        x = torch.cat(ended, 1)
        normed, (query, key, value), (gate,) = it.single(x, vector)
        both = torch.cat([_rotated_attention(query, key, value, *turn), it.single.up(normed)], 2)
        return x + gate * it.single.out(both)

    double = [_stream(width, heads, 6, out=nn.Linear(width, width), down=nn.Linear(4 * width, width)) for _ in range(2)]
    module = Layers(call, streams=double, single=_stream(width, heads, 3, out=nn.Linear(5 * width, width)))
    shapes = {
        "prompt": (1, words, width),
        "image": (1, patches, width),
        "vector": (1, width),
        "angles": (words + patches, size // 2),
    }
    return Network(module, {name: torch.randn(shape) for name, shape in shapes.items()})
