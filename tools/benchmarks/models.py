"""Whole models with seeded weights, against eager PyTorch."""

import copy
import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch.fx.experimental.optimization import fuse
from torchvision.models.resnet import Bottleneck, ResNet
from transformers import BertConfig, BertModel

from . import minilm
from .case import Settings
from .race import DTYPES, Workload


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """BERT, with tensors as its only arguments and result."""

    def __init__(self, **config: int) -> None:
        super().__init__()
        self.bert = BertModel(BertConfig(**config), add_pooling_layer=False)

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any = None) -> Any:
        return self.bert(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids).last_hidden_state


def _tokens(batch: int, settings: Settings) -> dict[str, Any]:
    """The rows are padded at their ends, by different amounts."""
    length = 8 if settings.tiny else 128
    kept = length - 1 - torch.arange(batch) % (length // 2)
    mask = torch.arange(length) < kept[:, None]
    return {"input_ids": torch.randint(30000, (batch, length)), "attention_mask": mask.long()}


def _vary_vectors(model: Any) -> Any:
    """Biases and norms start as zeros and ones, which would hide a wrong use of them."""
    for tensor in model.state_dict().values():
        if tensor.ndim == 1 and tensor.is_floating_point():
            tensor += torch.empty_like(tensor).uniform_(-0.1, 0.1)
    return model.eval()


def _export(name: str, model: Any, inputs: dict[str, Any], settings: Settings) -> Path:
    """The weights come from a seed, so an export is kept for later runs."""
    folder = settings.exports / f"{name}{'-tiny' if settings.tiny else ''}-torch-{torch.__version__}"
    if not folder.exists():
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        unfinished = Path(tempfile.mkdtemp(dir=settings.exports))
        arguments = tuple(inputs.values())
        torch.onnx.export(model, arguments, unfinished / "model.onnx", input_names=list(inputs), verbose=False)
        unfinished.rename(folder)
    return folder / "model.onnx"


def _exported(name: str, model: Any, inputs: dict[str, Any], dtype: str, settings: Settings) -> Workload:
    """The reference has the same rounded weights and inputs, and computes in float32."""

    def convert(tensor: Any, to: Any) -> Any:
        return tensor.to(to) if tensor.is_floating_point() else tensor

    model = model.to(DTYPES[dtype])
    inputs = {key: convert(tensor, DTYPES[dtype]) for key, tensor in inputs.items()}
    path = _export(f"{name}-{dtype}", model, inputs, settings)

    model = model.to(settings.device)
    inputs = {key: tensor.to(settings.device) for key, tensor in inputs.items()}
    reference = copy.deepcopy(model).float()(*(convert(tensor, torch.float32) for tensor in inputs.values()))

    # cuDNN's fastest 16-bit convolutions take channels last.
    layout = torch.contiguous_format if dtype == "fp32" else torch.channels_last
    arguments = [tensor.to(memory_format=layout) if tensor.ndim == 4 else tensor for tensor in inputs.values()]
    return Workload(path, inputs, reference, partial(model.to(memory_format=layout), *arguments), "PyTorch")


def bert(batch: int, dtype: str, settings: Settings) -> Workload:
    small = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 1}
    model = _vary_vectors(Encoder(**(small if settings.tiny else {})))
    return _exported(f"bert-{batch}", model, _tokens(batch, settings), dtype, settings)


def resnet50(batch: int, dtype: str, settings: Settings) -> Workload:
    """The batch norms are folded into the convolutions here, so that both sides have the same weights.

    The exporter would fold them after the weights are rounded to 16 bits, which makes its file another model.
    """
    blocks, side = ([1, 1, 1, 1], 32) if settings.tiny else ([3, 4, 6, 3], 224)
    inputs = {"image": torch.randn(batch, 3, side, side)}
    return _exported(
        f"folded-resnet50-{batch}", fuse(_vary_vectors(ResNet(Bottleneck, blocks))), inputs, dtype, settings
    )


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
    model = Encoder(hidden_size=384, intermediate_size=1536, num_hidden_layers=6, num_attention_heads=12)
    model.bert.load_state_dict(weights)
    return model.eval()


def published_minilm(batch: int, dtype: str, settings: Settings) -> Workload:
    """Its sizes stay symbolic, and its reference is ONNX Runtime on the CPU."""
    model = minilm.seeded_model(settings.build)
    data = model.SerializeToString()
    inputs = _tokens(batch, settings)
    inputs["token_type_ids"] = torch.randint_like(inputs["input_ids"], 2)
    expected = minilm.onnx_runtime(data, threads=2).run(None, {key: it.numpy() for key, it in inputs.items()})[0]

    inputs = {key: tensor.to(settings.device) for key, tensor in inputs.items()}
    peer = partial(_minilm_in_torch(model.graph).to(settings.device, DTYPES[dtype]), **inputs)
    reference = torch.tensor(expected, device=settings.device)
    return Workload(data, inputs, reference, peer, "PyTorch", precision=None if dtype == "fp32" else dtype)
