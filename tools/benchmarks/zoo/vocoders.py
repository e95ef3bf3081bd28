"""From a spectrogram to sound."""

from typing import Any

import torch
from torch import nn

from .network import Layers, Network, keep_scale, residual


def _convolution(inputs: int, outputs: int, window: int, dilation: int = 1) -> Any:
    return nn.Conv1d(inputs, outputs, window, padding=window // 2 * dilation, dilation=dilation)


def _receptive_fields(width: int, dilations: tuple[int, ...]) -> Any:
    def block(window: int, dilation: int) -> Any:
        first, second = (_convolution(width, width, window, it) for it in (dilation, 1))
        return residual(nn.LeakyReLU(0.1), first, nn.LeakyReLU(0.1), second)

    branches = [nn.Sequential(*(block(window, it) for it in dilations)) for window in (3, 7, 11)]
    return Layers(lambda it, x: (it.branches[0](x) + it.branches[1](x) + it.branches[2](x)) / 3, branches=branches)


def hifigan(tiny: bool) -> Network:
    """HiFi-GAN V1 with two of its three dilations, for 4 sounds of 6 seconds."""
    width, rates, dilations = (32, (4, 2), (3,)) if tiny else (512, (8, 8, 2, 2), (1, 5))
    layers = [_convolution(80, width, 7)]
    for rate in rates:
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(width, width // 2, 2 * rate, rate, rate // 2)]
        width //= 2
        layers.append(_receptive_fields(width, dilations))
    module = nn.Sequential(*layers, nn.LeakyReLU(), _convolution(width, 1, 7), nn.Tanh())
    return Network(keep_scale(module, 0.7), {"spectrogram": torch.randn((2, 80, 8) if tiny else (4, 80, 512))})


def _gated_layer(width: int, dilation: int) -> Any:
    def call(it: Any, x: Any, condition: Any) -> Any:
        value, gate = (it.dilated(x) + it.condition(condition)).chunk(2, 1)
        gated = value.tanh() * gate.sigmoid()
        return (x + it.out(gated)) * 0.5**0.5, it.skip(gated)

    out, skip = (_convolution(width, width, 1) for _ in range(2))
    dilated, condition = _convolution(width, 2 * width, 3, dilation), nn.Conv1d(80, 2 * width, 1, bias=False)
    return Layers(call, dilated=dilated, condition=condition, out=out, skip=skip)


def wavegan(tiny: bool) -> Network:
    """One of Parallel WaveGAN's three stacks of gated, dilated layers, for 2 sounds of 6 seconds."""
    width, layers, frames, hop = (16, 2, 4, 16) if tiny else (64, 10, 512, 256)

    def call(it: Any, noise: Any, spectrogram: Any) -> Any:
        x, condition, total = it.first(noise), it.upsampling(spectrogram), 0
        for layer in it.layers:
            x, skipped = layer(x, condition)
            total = total + skipped
        return it.last(total * layers**-0.5)

    module = Layers(
        call,
        first=_convolution(1, width, 1),
        upsampling=nn.Sequential(_convolution(80, 80, 5), nn.Upsample(scale_factor=hop)),
        layers=[_gated_layer(width, 2**n) for n in range(layers)],
        last=nn.Sequential(nn.ReLU(), _convolution(width, width, 1), nn.ReLU(), _convolution(width, 1, 1)),
    )
    inputs = {"noise": torch.randn(2, 1, frames * hop), "spectrogram": torch.randn(2, 80, frames)}
    return Network(keep_scale(module), inputs)
