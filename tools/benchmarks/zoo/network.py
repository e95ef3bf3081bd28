"""What a model of the zoo is, and the parts that several have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional


@dataclass
class Network:
    """A module with one result, in float32 on the host."""

    module: Any
    inputs: dict[str, Any]
    # `torch.export` unrolls recurrent layers, while ONNX has ops for them.
    through_onnx: bool = False


class Layers(nn.Module):  # type: ignore[misc]
    """A module made of `parts`. `call` takes that module, then its inputs."""

    def __init__(self, call: Callable[..., Any], **parts: Any) -> None:
        super().__init__()
        self.call = call
        for name, part in parts.items():
            setattr(self, name, nn.ModuleList(part) if isinstance(part, list) else part)

    def forward(self, *tensors: Any) -> Any:
        return self.call(self, *tensors)


def residual(*layers: Any) -> Any:
    return Layers(lambda it, x: x + it.body(x), body=nn.Sequential(*layers))


def keep_scale(module: Any, gain: float = 1.4) -> Any:
    """Draws the weights so that a signal neither fades nor overflows 16 bits, which would leave nothing to check."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd):
            terms = layer.weight[0].numel()
            if getattr(layer, "transposed", False):
                terms = layer.weight[:, 0].numel() // int(torch.tensor(layer.stride).prod())
            nn.init.normal_(layer.weight, std=(gain / terms) ** 0.5)
    return module


def pictures(batch: int, height: int, width: int, tiny: bool) -> dict[str, Any]:
    return {"image": torch.randn((2, 3, 64, 64) if tiny else (batch, 3, height, width))}


def split_heads(x: Any, heads: int) -> Any:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(query: Any, key: Any, value: Any) -> Any:
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


def attention(width: int, heads: int, context: int | None = None) -> Any:
    """It takes the queries' source, the keys' and the values'."""

    def call(it: Any, query: Any, key: Any, value: Any) -> Any:
        return it.out(attend(*(split_heads(x, heads) for x in (it.query(query), it.key(key), it.value(value)))))

    query, out = (nn.Linear(width, width) for _ in range(2))
    key, value = (nn.Linear(context or width, width) for _ in range(2))
    return Layers(call, query=query, key=key, value=value, out=out)


def u_shape(down: list[Any], up: list[Any], merge: list[Any], head: Any) -> Any:
    """A U-Net. Each list starts at the finest level."""

    def call(it: Any, x: Any) -> Any:
        skipped = []
        for stage in it.down:
            x = stage(x)
            skipped.append(x)
        for level in reversed(range(len(up))):
            x = it.merge[level](torch.cat([it.up[level](x), skipped[level]], 1))
        return it.head(x)

    return Layers(call, down=down, up=up, merge=merge, head=head)
