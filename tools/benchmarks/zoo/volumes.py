"""Networks on three dimensions: scans, video and clouds of points."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torchvision.models.video import resnet

from .network import Layers, Network, keep_scale, u_shape


def unet3d(tiny: bool) -> Network:
    """nnU-Net's shape, with instance norms, on four channels of 128 cubed."""
    widths, side = ([8, 16], 16) if tiny else ([32, 64, 128, 256, 320], 128)

    def layer(inputs: int, outputs: int, stride: int) -> Any:
        norm = nn.InstanceNorm3d(outputs, affine=True)
        return nn.Sequential(nn.Conv3d(inputs, outputs, 3, stride, 1), norm, nn.LeakyReLU())

    def block(inputs: int, outputs: int, stride: int = 1) -> Any:
        return nn.Sequential(layer(inputs, outputs, stride), layer(outputs, outputs, 1))

    module = u_shape(
        [block(4, widths[0]), *(block(*it, 2) for it in pairwise(widths))],
        [nn.ConvTranspose3d(wide, narrow, 2, 2) for narrow, wide in pairwise(widths)],
        [block(2 * it, it) for it in widths[:-1]],
        nn.Conv3d(widths[0], 3, 1),
    )
    return Network(keep_scale(module), {"scan": torch.randn(1, 4, side, side, side)})


def r2plus1d(tiny: bool) -> Network:
    """R(2+1)D-18, on 8 clips of 16 frames of 112 by 112."""
    layers = [1 if tiny else 2] * 4
    module = resnet.VideoResNet(resnet.BasicBlock, [resnet.Conv2Plus1D] * 4, layers, resnet.R2Plus1dStem)
    return Network(keep_scale(module), {"clips": torch.randn((1, 3, 4, 16, 16) if tiny else (8, 3, 16, 112, 112))})


def _for_each_point(*widths: int) -> Any:
    return nn.Sequential(
        *(nn.Sequential(nn.Conv1d(i, o, 1), nn.BatchNorm1d(o), nn.ReLU()) for i, o in pairwise(widths))
    )


def _alignment(width: int) -> Any:
    def call(it: Any, x: Any) -> Any:
        return it.matrix(it.features(x).amax(2)).unflatten(1, (width, width)) @ x / width**0.5

    matrix = nn.Sequential(nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, width**2))
    return Layers(call, features=_for_each_point(width, 64, 128, 1024), matrix=matrix)


def pointnet(tiny: bool) -> Network:
    """PointNet, which gives a class to each of 4,096 points in 16 clouds."""

    def call(it: Any, x: Any) -> Any:
        local = it.local(x)
        whole = it.whole(local).amax(2, keepdim=True).expand(-1, -1, x.shape[2])
        return it.head(torch.cat([local, whole], 1)).transpose(1, 2).log_softmax(2)

    module = Layers(
        call,
        local=nn.Sequential(_alignment(3), _for_each_point(3, 64), _alignment(64)),
        whole=_for_each_point(64, 128, 1024),
        head=nn.Sequential(_for_each_point(1088, 512, 256, 128), nn.Conv1d(128, 13, 1)),
    )
    return Network(keep_scale(module), {"points": torch.randn((2, 3, 64) if tiny else (16, 3, 4096))})
