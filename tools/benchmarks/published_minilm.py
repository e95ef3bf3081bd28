"""MiniLM's published graph with seeded matrices, against eager PyTorch."""

from functools import partial
from typing import Any

import onnx
import torch
from onnx import numpy_helper

from . import minilm, networks
from .case import Settings
from .race import DTYPES, Workload


def _minilm_in_torch(graph: onnx.GraphProto) -> Any:
    """The export kept the names of all weights but the matrices, which it transposed. Their nodes tell theirs."""
    names = {
        it.input[1]: it.name[1:].replace("/", ".").replace("MatMul", "weight")
        for it in graph.node
        if it.op_type == "MatMul"
    }
    weights = {}
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = torch.tensor(numpy_helper.to_array(tensor))
            weights[names.get(tensor.name, tensor.name)] = values.T if tensor.name in names else values
    model = networks.encoder(hidden_size=384, intermediate_size=1536, num_hidden_layers=6, num_attention_heads=12)
    model.model.load_state_dict(weights)
    return model.eval()


def workload(batch: int, dtype: str, settings: Settings) -> Workload:
    """Its sizes stay symbolic, and its reference is ONNX Runtime on the CPU."""
    model = minilm.seeded_model(settings.build)
    data = model.SerializeToString()
    inputs = networks.usual_tokens(batch, settings)
    inputs["token_type_ids"] = torch.randint_like(inputs["input_ids"], 2)
    expected = minilm.onnx_runtime(data, threads=2).run(None, {key: it.numpy() for key, it in inputs.items()})[0]

    inputs = {key: tensor.to(settings.device) for key, tensor in inputs.items()}
    peer = partial(_minilm_in_torch(model.graph).to(settings.device, DTYPES[dtype]), *inputs.values())
    reference = torch.tensor(expected, device=settings.device)
    return Workload(data, inputs, reference, peer, "PyTorch", precision=None if dtype == "fp32" else dtype)
