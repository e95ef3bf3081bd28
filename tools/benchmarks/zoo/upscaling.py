"""Upscalers of video frames: narrow convolutions on a large picture."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .network import Layers, Network, keep_scale, pictures, residual


def _convolution(inputs: int, outputs: int) -> Any:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _dense_block(width: int, growth: int) -> Any:
    def call(it: Any, x: Any) -> Any:
        parts = [x]
        for layer in it.layers:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * it.last(torch.cat(parts, 1))

    layers = [_convolution(width + n * growth, growth) for n in range(4)]
    return Layers(call, layers=layers, last=_convolution(width + 4 * growth, width))


def dense(tiny: bool) -> Network:
    """ESRGAN's shape with three dense blocks, from 540 by 960 to twice that."""
    width, growth, blocks = (16, 8, 1) if tiny else (64, 32, 3)
    module = nn.Sequential(
        _convolution(3, width),
        residual(*(_dense_block(width, growth) for _ in range(blocks)), _convolution(width, width)),
        nn.Upsample(scale_factor=2),
        *(nn.Sequential(_convolution(width, width), nn.LeakyReLU(0.2)) for _ in range(2)),
        _convolution(width, 3),
    )
    return Network(keep_scale(module), pictures(1, 540, 960, tiny))


def compact(tiny: bool) -> Network:
    """Ten layers of 24 channels and a pixel shuffle, added to a bicubic resize, from 1,080 by 1,920 to twice that."""
    width, layers = 24, 1 if tiny else 8

    def call(it: Any, x: Any) -> Any:
        return it.body(x) + functional.interpolate(x, scale_factor=2, mode="bicubic")

    inner = (nn.Sequential(_convolution(it, width), nn.PReLU(width)) for it in (3, *[width] * layers))
    body = nn.Sequential(*inner, _convolution(width, 12), nn.PixelShuffle(2))
    return Network(keep_scale(Layers(call, body=body), 2), pictures(1, 1080, 1920, tiny))
