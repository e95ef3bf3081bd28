"""Detectors, up to their boxes and scores."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.fcos import FCOSHead
from torchvision.models.resnet import Bottleneck, ResNet
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from .network import Layers, Network, attention, keep_scale, pictures, residual


def _convolution(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> Any:
    return nn.Sequential(nn.Conv2d(inputs, outputs, window, stride, window // 2), nn.SiLU())


def _partial_stage(inputs: int, outputs: int, count: int, adds: bool) -> Any:
    def call(it: Any, x: Any) -> Any:
        parts = list(it.first(x).chunk(2, 1))
        for block in it.blocks:
            parts.append(block(parts[-1]))
        return it.last(torch.cat(parts, 1))

    half, join = outputs // 2, residual if adds else nn.Sequential
    blocks = [join(_convolution(half, half, 3), _convolution(half, half, 3)) for _ in range(count)]
    last = _convolution((2 + count) * half, outputs)
    return Layers(call, first=_convolution(inputs, outputs), blocks=blocks, last=last)


def _pyramid_pooling(width: int) -> Any:
    def call(it: Any, x: Any) -> Any:
        parts = [it.first(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return it.last(torch.cat(parts, 1))

    return Layers(call, first=_convolution(width, width // 2), last=_convolution(2 * width, width))


def yolo(tiny: bool) -> Network:
    """YOLOv8s's shape with its batch norms folded, on 8 images of 640 by 640."""
    unit, bins, classes = 8 if tiny else 32, 16, 80

    def call(it: Any, x: Any) -> Any:
        fine = it.stages[1](it.stages[0](it.stem(x)))
        middle = it.stages[2](fine)
        coarse = it.pooling(it.stages[3](middle))
        middle = it.neck[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = it.neck[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = it.neck[2](torch.cat([it.down[0](fine), middle], 1))
        coarse = it.neck[3](torch.cat([it.down[1](middle), coarse], 1))
        levels = zip((fine, middle, coarse), it.boxes, it.scores, strict=True)
        found = torch.cat([torch.cat([box(x), score(x)], 1).flatten(2) for x, box, score in levels], 2)
        sides, scores = found.split([4 * bins, classes], 1)
        sides = it.expectation(sides.unflatten(1, (4, bins)).transpose(1, 2).softmax(1))
        return torch.cat([sides.squeeze(1), scores.sigmoid()], 1)

    def heads(inner: int, outputs: int) -> list[Any]:
        return [
            nn.Sequential(_convolution(n * unit, inner, 3), _convolution(inner, inner, 3), nn.Conv2d(inner, outputs, 1))
            for n in (4, 8, 16)
        ]

    stages = [
        nn.Sequential(
            _convolution(n * unit, 2 * n * unit, 3, 2), _partial_stage(2 * n * unit, 2 * n * unit, count, True)
        )
        for n, count in ((1, 1), (2, 2), (4, 2), (8, 1))
    ]
    module = Layers(
        call,
        stem=_convolution(3, unit, 3, 2),
        stages=stages,
        pooling=_pyramid_pooling(16 * unit),
        neck=[_partial_stage(i * unit, o * unit, 1, False) for i, o in ((24, 8), (12, 4), (12, 8), (24, 16))],
        down=[_convolution(n * unit, n * unit, 3, 2) for n in (4, 8)],
        boxes=heads(4 * bins, 4 * bins),
        scores=heads(4 * unit, classes),
        expectation=nn.Conv2d(bins, 1, 1, bias=False),
    )
    return Network(keep_scale(module, 2), pictures(8, 640, 640, tiny))


def _backbone(tiny: bool) -> Any:
    """ResNet-50's widths, with half of its blocks."""
    return ResNet(Bottleneck, [1 if tiny else 2] * 4)


def fcos(tiny: bool) -> Network:
    """A feature pyramid and heads with group norms, on 2 images of 800 by 1,216."""

    def call(it: Any, x: Any) -> Any:
        return torch.cat(list(it.head(list(it.pyramid(x).values())).values()), 2)

    levels, width = {f"layer{n}": str(n) for n in (2, 3, 4)}, 256
    pyramid = BackboneWithFPN(_backbone(tiny), levels, [512, 1024, 2048], width, LastLevelP6P7(width, width))
    module = Layers(call, pyramid=pyramid, head=FCOSHead(width, 1, 91, 1 if tiny else 2))
    return Network(keep_scale(module), pictures(2, 800, 1216, tiny))


def _transformer_layer(width: int, crosses: bool) -> Any:
    def call(it: Any, x: Any, positions: Any, *memory: Any) -> Any:
        x = it.norms[0](x + it.attentions[0](x + positions, x + positions, x))
        if crosses:
            x = it.norms[1](x + it.attentions[1](x + positions, *memory))
        return it.norms[-1](it.mlp(x))

    return Layers(
        call,
        attentions=[attention(width, 8) for _ in range(1 + crosses)],
        norms=[nn.LayerNorm(width) for _ in range(2 + crosses)],
        mlp=residual(nn.Linear(width, 8 * width), nn.ReLU(), nn.Linear(8 * width, width)),
    )


def detr(tiny: bool) -> Network:
    """DETR with three layers on each side, on 2 images of 800 by 1,088."""
    width, layers, inputs = 256, 1 if tiny else 3, pictures(2, 800, 1088, tiny)

    def call(it: Any, x: Any) -> Any:
        x = it.backbone(x).flatten(2).transpose(1, 2)
        for layer in it.encoder:
            x = layer(x, it.positions)
        found = it.queries.expand(x.shape[0], -1, -1)
        for layer in it.decoder:
            found = layer(found, it.queries, x + it.positions, x)
        return torch.cat([it.scores(found), it.boxes(found).sigmoid()], 2)

    module = Layers(
        call,
        backbone=nn.Sequential(*list(_backbone(tiny).children())[:-2], nn.Conv2d(2048, width, 1)),
        positions=nn.Parameter(torch.randn(inputs["image"][0, 0].numel() // 32**2, width)),
        queries=nn.Parameter(torch.randn(100, width)),
        encoder=[_transformer_layer(width, False) for _ in range(layers)],
        decoder=[_transformer_layer(width, True) for _ in range(layers)],
        scores=nn.Linear(width, 92),
        boxes=nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4)),
    )
    return Network(keep_scale(module, 1), inputs)
