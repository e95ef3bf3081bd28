"""From one image to another."""

from typing import Any

from torch import nn

from .network import Network, keep_scale, pictures, residual


def cyclegan(tiny: bool) -> Network:
    """CycleGAN's generator with six blocks, on 4 images of 512 by 512."""
    unit = 8 if tiny else 64

    def mirrored(inputs: int, outputs: int, window: int) -> Any:
        return nn.Sequential(nn.ReflectionPad2d(window // 2), nn.Conv2d(inputs, outputs, window))

    def normed(layer: Any, width: int) -> Any:
        return nn.Sequential(layer, nn.InstanceNorm2d(width), nn.ReLU())

    def block(width: int) -> Any:
        return residual(normed(mirrored(width, width, 3), width), mirrored(width, width, 3), nn.InstanceNorm2d(width))

    module = nn.Sequential(
        normed(mirrored(3, unit, 7), unit),
        *(normed(nn.Conv2d(it, 2 * it, 3, 2, 1), 2 * it) for it in (unit, 2 * unit)),
        *(block(4 * unit) for _ in range(1 if tiny else 6)),
        *(normed(nn.ConvTranspose2d(2 * it, it, 3, 2, 1, 1), it) for it in (2 * unit, unit)),
        mirrored(unit, 3, 7),
        nn.Tanh(),
    )
    return Network(keep_scale(module, 1), pictures(4, 512, 512, tiny))
