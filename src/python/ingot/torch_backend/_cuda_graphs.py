"""Finds out whether a CUDA graph exists, whose replay writes tensors with no code on the host."""

import gc
from typing import Any

import torch


def has_captured_graphs() -> bool:
    """It looks at every object of the process, so it is for a compile and not for a call."""
    if not _finds_graph():
        return False
    # One that only a cycle holds can never be replayed.
    gc.collect()
    return _finds_graph()


def _finds_graph() -> bool:
    # The allocator alone would miss a graph that needs no memory, and keeps the pools of some that have gone.
    objects, graph_class = gc.get_objects(), torch.cuda.CUDAGraph
    if any(issubclass(type(it), graph_class) and _is_captured(it) for it in objects):
        return True
    # After `gc.freeze()`, the list lacks all that is older.
    is_whole = any(it is graph_class for it in objects)
    return not is_whole and any(any(segment["segment_pool_id"]) for segment in torch.cuda.memory_snapshot())


def _is_captured(graph: Any) -> bool:
    try:
        graph.pool()
    except RuntimeError:
        return False
    return True
