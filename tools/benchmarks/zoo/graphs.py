"""Message passing over a list of edges, on a graph of ogbn-arxiv's size."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .network import Layers, Network, keep_scale

FEATURES, CLASSES = 128, 40


def _network(layers: list[Any], tiny: bool) -> Network:
    """Each node has an edge to itself. Some have hundreds of others."""
    nodes, edges = (50, 300) if tiny else (169343, 1166243)

    def call(it: Any, x: Any, sources: Any, targets: Any) -> Any:
        for layer in it.layers[:-1]:
            x = layer(x, sources, targets).relu()
        return it.layers[-1](x, sources, targets).log_softmax(1)

    ends = {"sources": torch.randint(nodes, (edges,)), "targets": (torch.rand(edges) ** 1.5 * (nodes - 1)).long()}
    inputs = {name: torch.cat([it, torch.arange(nodes)]) for name, it in ends.items()}
    return Network(keep_scale(Layers(call, layers=layers)), {"features": torch.randn(nodes, FEATURES), **inputs})


def _summed(messages: Any, targets: Any, nodes: int) -> Any:
    return messages.new_zeros(nodes, *messages.shape[1:]).index_add(0, targets, messages)


def sage(tiny: bool) -> Network:
    """Three layers of GraphSAGE, which takes the mean of a node's neighbours."""

    def call(it: Any, x: Any, sources: Any, targets: Any) -> Any:
        degrees = _summed(x.new_ones(targets.shape[0], 1), targets, x.shape[0])
        return it.own(x) + it.others(_summed(x[sources], targets, x.shape[0]) / degrees)

    widths = pairwise((FEATURES, 256, 256, CLASSES))
    return _network([Layers(call, own=nn.Linear(*it), others=nn.Linear(*it, bias=False)) for it in widths], tiny)


def gat(tiny: bool) -> Network:
    """Two layers of graph attention: a softmax over each node's edges."""

    def layer(inputs: int, heads: int, size: int) -> Any:
        def call(it: Any, x: Any, sources: Any, targets: Any) -> Any:
            x, nodes = it.projection(x).unflatten(1, (heads, size)), x.shape[0]
            scores = functional.leaky_relu((x * it.source).sum(2)[sources] + (x * it.target).sum(2)[targets], 0.2)
            index = targets[:, None].expand(-1, heads)
            most = scores.new_zeros(nodes, heads).scatter_reduce(0, index, scores, "amax", include_self=False)
            weights = (scores - most[targets]).exp()
            weights = weights / _summed(weights, targets, nodes)[targets]
            return _summed(x[sources] * weights[:, :, None], targets, nodes).flatten(1)

        source, target = (nn.Parameter(torch.randn(heads, size) / size**0.5) for _ in range(2))
        return Layers(call, projection=nn.Linear(inputs, heads * size), source=source, target=target)

    return _network([layer(FEATURES, 8, 32), layer(256, 1, CLASSES)], tiny)
