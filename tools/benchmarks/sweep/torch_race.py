"""A case of the sweep against the faster of eager PyTorch and torch.compile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch._inductor.config
from onnx import ModelProto, numpy_helper

import ingot

from ..case import Settings
from ..host_timing import time_calls
from ..race import configure_torch, time_in_turn, use_cudnn
from ..results import Result
from .draw import attributes_of
from .measure import check
from .torch_ops import OPS

CALLS_PER_GRAPH = 5
BRIEF_MILLISECONDS = 2


def _tensor(array: Any, device: str, widened: bool = False) -> Any:
    is_narrow = "float16" in array.dtype.name
    tensor = torch.from_numpy(array.astype(np.float32 if is_narrow else array.dtype)).to(device)
    return tensor.to(getattr(torch, array.dtype.name)) if is_narrow and not widened else tensor


def _function(model: ModelProto, device: str, widened: bool = False) -> Callable[[dict[str, Any]], list[Any]]:
    """Constant integers, and the scales of a resize, become Python's numbers. The results are row-major, as Ingot's."""
    scales = [node.input[2] for node in model.graph.node if node.op_type == "Resize"]
    constants: dict[str, Any] = {"": None}
    for it in model.graph.initializer:
        array = numpy_helper.to_array(it)
        is_plain = array.dtype == np.int64 or it.name in scales
        constants[it.name] = array.tolist() if is_plain else _tensor(array, device, widened)
    steps = [
        (partial(OPS[it.op_type], **attributes_of(it)), list(it.input), list(it.output)) for it in model.graph.node
    ]
    outputs = [it.name for it in model.graph.output]

    def run(inputs: dict[str, Any]) -> list[Any]:
        values = {**constants, **inputs}
        for op, operands, results in steps:
            found = op(*(values[name] for name in operands))
            values.update(zip(results, found if isinstance(found, tuple) else [found], strict=True))
        return [values[name].contiguous() for name in outputs]

    return run


class TorchRace:
    """Making it checks Ingot's result, and compiles the peer."""

    def __init__(
        self, result: Result, exe: ingot.Executable, model: ModelProto, arrays: dict[str, Any], settings: Settings
    ) -> None:
        self._result, self._exe, self._settings = result, exe, settings
        configure_torch()
        use_cudnn(is_timed=False)
        device = settings.device
        expected = _function(model, device, True)({name: _tensor(it, device, True) for name, it in arrays.items()})
        # PyTorch gives equal elements in any order, so the positions of a top-k are left out.
        check(result, [exe.run(arrays)[0]], [expected[0].cpu().numpy()])

        self.inputs = {name: _tensor(it, device) for name, it in arrays.items()}
        self._peers = [partial(_function(model, device), self.inputs)]
        # torch.compile leaves recurrent modules to cuDNN.
        if settings.torch_compile and not any(it.op_type in ("LSTM", "GRU") for it in model.graph.node):
            # All cases' functions have the same code.
            torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1 << 20
            torch._inductor.config.compile_threads = 1
            self._peers.append(partial(torch.compile(_function(model, device), dynamic=False), self.inputs))
            self._peers[-1]()

    def time(self) -> None:
        exe, settings = self._exe, self._settings
        use_cudnn(is_timed=True)
        if exe.synchronizes:
            # A call that waits for a size cannot be captured.
            wait = getattr(torch, settings.device).synchronize
            calls = (partial(exe.run, self.inputs), *self._peers)
            waited = [partial(lambda it: (it(), wait()), it) for it in calls]
            # Ingot records its graphs in the first calls.
            is_brief = max(time_calls(waited, 1, 3)) < BRIEF_MILLISECONDS
            times = time_calls(waited, 2, 15 if is_brief else 1)
        else:
            outputs = {info.name: it.clone() for info, it in zip(exe.outputs, self._peers[0](), strict=True)}
            times = time_in_turn([partial(exe.run, self.inputs, outputs), *self._peers], CALLS_PER_GRAPH, settings)
        self._result.milliseconds, self._result.peer_milliseconds = times[0], min(times[1:])
