"""Every benchmark. PyTorch takes seconds to import, so only a case's own process imports what it needs."""

import importlib
import os
from functools import partial

from . import backend_cases, model_cases
from .case import Case, Measure
from .zoo import cases as zoo

# They need no GPU, and run only when they are named. Each is also its module's name.
HOST_CASES = ("sentences", "images", "int8_models", "narrow_weights")
# Each holds a context on the GPU.
MOST_PROCESSES = 16


def prepare_module(module: str, *arguments: object) -> Measure:
    measure: Measure = importlib.import_module(f".{module}", __package__).prepare(*arguments)
    return measure


def _race(name: str, builder: str, *arguments: object) -> Case:
    """`builder` is the module and function that makes the `race.Workload`."""
    return Case([name], partial(prepare_module, "race", name, builder, arguments))


def share_processes(names: list[str], module: str = "memory", *arguments: object) -> list[Case]:
    """Deals a module's cases out to one process for each core, as starting one takes longer than a case."""
    count = min(len(os.sched_getaffinity(0)), MOST_PROCESSES, len(names))
    shares = [names[first::count] for first in range(count)]
    return [Case(share, partial(prepare_module, module, share, *arguments)) for share in shares]


def single_cases() -> list[Case]:
    models = [
        ("minilm", "published_minilm.workload", (1, 32)),
        ("bert", "networks.bert", (1, 32)),
        ("resnet50", "networks.resnet50", (1, 64)),
    ]
    products = [
        (4096, 4096, 4096, "fp16"),
        (4096, 4096, 4096, "bf16"),
        (4096, 4096, 4096, "fp32"),
        (4096, 3072, 768, "fp16"),
        (4096, 3072, 768, "fp32"),
        (128, 768, 3072, "fp16"),
        (1, 14336, 4096, "bf16"),
    ]
    return [
        *(
            _race(f"{name}/b{batch}/{dtype}", builder, batch, dtype)
            for name, builder, batches in models
            for batch in batches
            for dtype in ("fp32", "fp16")
        ),
        *(_race(f"matmul/{m}x{n}x{k}/{dtype}", "kernels.matmul", m, n, k, dtype) for m, n, k, dtype in products),
        *(_race(f"chain/arithmetic/{dtype}", "kernels.chain", dtype) for dtype in ("fp32", "fp16")),
        _race("chain/sigmoid/fp16", "kernels.sigmoid_chain", "fp16"),
        *(Case([name], partial(prepare_module, "whole_models", name)) for name in model_cases.CASES),
        *(Case([name], partial(prepare_module, "zoo.workload", name)) for name in zoo.CASES),
        Case([model_cases.SERVING], partial(prepare_module, "serving", model_cases.SERVING)),
        *(Case([name], partial(prepare_module, "backend", name)) for name in backend_cases.CASES),
        *(
            Case([name], partial(prepare_module, "language_models", name))
            for name in (*backend_cases.REQUESTS, backend_cases.TOKEN)
        ),
        *(Case([name], partial(prepare_module, name, name)) for name in HOST_CASES),
    ]
