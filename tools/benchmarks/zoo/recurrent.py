"""Networks with recurrent layers, which PyTorch gives to cuDNN."""

from typing import Any

import torch
from torch import nn

from .network import Layers, Network, keep_scale


def lstm(tiny: bool) -> Network:
    """A language model of two layers of 650, on 32 rows of 35 words."""
    width, words, shape = (16, 50, (5, 2)) if tiny else (650, 10000, (35, 32))
    module = Layers(
        lambda it, ids: it.head(it.layers(it.table(ids))[0]),
        table=nn.Embedding(words, width),
        layers=nn.LSTM(width, width, 2),
        head=nn.Linear(width, words),
    )
    return Network(keep_scale(module), {"ids": torch.randint(words, shape)}, through_onnx=True)


def crnn(tiny: bool) -> Network:
    """A reader of 32 lines of text, of 32 by 160 pixels: convolutions, then a GRU of 256 in both directions."""
    unit, batch, length = (4, 2, 16) if tiny else (64, 32, 160)

    def call(it: Any, x: Any) -> Any:
        # torch.compile ends its graph where the recurrent layer is first named.
        columns = it.features(x).squeeze(2).permute(2, 0, 1)
        return it.head(it.layers(columns)[0]).log_softmax(2)

    features, inputs = [], 1
    for n, pool in ((1, (2, 2)), (2, (2, 2)), (4, None), (4, (2, 1)), (8, None), (8, (2, 1))):
        features += [nn.Conv2d(inputs, n * unit, 3, padding=1), nn.ReLU(), *([nn.MaxPool2d(pool)] if pool else [])]
        inputs = n * unit
    module = Layers(
        call,
        features=nn.Sequential(*features, nn.Conv2d(inputs, inputs, 2), nn.ReLU()),
        layers=nn.GRU(inputs, 4 * unit, bidirectional=True),
        head=nn.Linear(8 * unit, 97),
    )
    return Network(keep_scale(module, 2), {"lines": torch.randn(batch, 1, 32, length)}, through_onnx=True)
