"""Encoders of speech."""

from typing import Any

import torch
import transformers
from torch import nn

from .network import Layers, Network, attention, keep_scale


def _conformer_layer(width: int) -> Any:
    def call(it: Any, x: Any) -> Any:
        x = x + 0.5 * it.mlps[0](x)
        x = x + it.attention(*[it.norms[0](x)] * 3)
        x = x + it.convolution(it.norms[1](x).transpose(1, 2)).transpose(1, 2)
        return it.norms[2](x + 0.5 * it.mlps[1](x))

    convolution = nn.Sequential(
        nn.Conv1d(width, 2 * width, 1),
        nn.GLU(1),
        nn.Conv1d(width, width, 31, padding=15, groups=width),
        nn.BatchNorm1d(width),
        nn.SiLU(),
        nn.Conv1d(width, width, 1),
    )
    mlps = [
        nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width))
        for _ in range(2)
    ]
    norms = [nn.LayerNorm(width) for _ in range(3)]
    return Layers(call, mlps=mlps, norms=norms, attention=attention(width, 8), convolution=convolution)


def conformer(tiny: bool) -> Network:
    """Four layers of Conformer-L behind its subsampling, on 8 spectrograms of 15 seconds."""
    width, layers, batch, frames = (64, 1, 2, 40) if tiny else (512, 4, 8, 1500)

    def call(it: Any, x: Any) -> Any:
        return it.layers(it.subsampling(x[:, None]).transpose(1, 2).flatten(2)).log_softmax(2)

    subsampling = nn.Sequential(nn.Conv2d(1, width, 3, 2), nn.ReLU(), nn.Conv2d(width, width, 3, 2), nn.ReLU())
    inner = (_conformer_layer(width) for _ in range(layers))
    stack = nn.Sequential(nn.Linear(19 * width, width), *inner, nn.Linear(width, 129))
    module = Layers(call, subsampling=subsampling, layers=stack)
    return Network(keep_scale(module, 1), {"spectrogram": torch.randn(batch, frames, 80)})


def wav2vec2(tiny: bool) -> Network:
    """wav2vec 2.0 Base with 4 of its 12 layers, on 8 sounds of 10 seconds."""
    small = {"hidden_size": 48, "intermediate_size": 64, "conv_dim": [16] * 7} if tiny else {}
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(num_hidden_layers=1 if tiny else 4, **small))
    nn.utils.parametrize.remove_parametrizations(model.wav2vec2.encoder.pos_conv_embed.conv, "weight")
    module = Layers(lambda it, x: it.model(x).logits, model=model)
    return Network(module, {"sound": torch.randn((2, 4000) if tiny else (8, 160000))})
