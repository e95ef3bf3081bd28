"""Networks that give each pixel a class."""

from itertools import pairwise
from typing import Any

import transformers
from torch import nn
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.resnet import Bottleneck, ResNet
from torchvision.models.segmentation.deeplabv3 import DeepLabHead, DeepLabV3

from .network import Layers, Network, keep_scale, pictures, u_shape


def deeplab(tiny: bool) -> Network:
    """DeepLabV3 on half of ResNet-50's blocks, on 4 images of 520 by 520."""
    dilated = ResNet(Bottleneck, [1 if tiny else 2] * 4, replace_stride_with_dilation=[False, True, True])
    model = DeepLabV3(IntermediateLayerGetter(dilated, {"layer4": "out"}), DeepLabHead(2048, 21))
    return Network(keep_scale(Layers(lambda it, x: it.model(x)["out"], model=model)), pictures(4, 520, 520, tiny))


def unet(tiny: bool) -> Network:
    """U-Net with its batch norms folded, on 4 images of 512 by 512."""
    widths = [8, 16, 32] if tiny else [64, 128, 256, 512, 1024]

    def block(inputs: int, outputs: int) -> Any:
        first, second = (nn.Conv2d(it, outputs, 3, padding=1) for it in (inputs, outputs))
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    module = u_shape(
        [block(3, widths[0]), *(nn.Sequential(nn.MaxPool2d(2), block(*it)) for it in pairwise(widths))],
        [nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in pairwise(widths)],
        [block(2 * it, it) for it in widths[:-1]],
        nn.Conv2d(widths[0], 2, 1),
    )
    return Network(keep_scale(module, 2), pictures(4, 512, 512, tiny))


def segformer(tiny: bool) -> Network:
    """SegFormer-B1, on 8 images of 512 by 512."""
    config = transformers.SegformerConfig(
        hidden_sizes=[64, 128, 320, 512], depths=[1 if tiny else 2] * 4, num_labels=150
    )
    model = transformers.SegformerForSemanticSegmentation(config)
    return Network(keep_scale(Layers(lambda it, x: it.model(x).logits, model=model), 1), pictures(8, 512, 512, tiny))
