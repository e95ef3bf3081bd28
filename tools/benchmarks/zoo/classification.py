"""Classifiers of 32 images of 224 by 224."""

from torchvision import models
from torchvision.models.resnet import Bottleneck

from .network import Network, keep_scale, pictures


def resnext(tiny: bool) -> Network:
    """ResNeXt-50 32x4d."""
    module = models.ResNet(Bottleneck, [1] * 4 if tiny else [3, 4, 6, 3], groups=32, width_per_group=4)
    return Network(keep_scale(module), pictures(32, 224, 224, tiny))


def efficientnet(tiny: bool) -> Network:
    """EfficientNet-B0."""
    return Network(keep_scale(models.efficientnet_b0(), 2), pictures(32, 224, 224, tiny))


def densenet(tiny: bool) -> Network:
    """DenseNet-121's widths, with 24 of its 58 layers."""
    module = models.DenseNet(block_config=(2, 2) if tiny else (6, 6, 8, 4))
    return Network(keep_scale(module, 2), pictures(32, 224, 224, tiny))
