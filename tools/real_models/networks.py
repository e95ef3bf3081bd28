"""The networks that are exported from PyTorch: with their published weights, or small and with seeded ones."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy.typing as npt
import torch
import torchvision
import transformers
from torchvision.models.convnext import CNBlockConfig

LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32, 48, 64], "depths": [1, 2, 1, 1]}
SEQ2SEQ = {
    "d_model": 32,
    **{f"{side}_layers": 1 for side in ["encoder", "decoder"]},
    **{f"{side}_attention_heads": 2 for side in ["encoder", "decoder"]},
    **{f"{side}_ffn_dim": 48 for side in ["encoder", "decoder"]},
}
WORDS = {"vocab_size": 1000}


class Keyed(torch.nn.Module):  # type: ignore[misc]
    """A model of `transformers`, with tensors as its only arguments and results."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        results = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(results[name] for name in self.outputs)


class Detector(torch.nn.Module):  # type: ignore[misc]
    """In the manner of YOLO: a feature pyramid whose every cell gives a box and a score for each class."""

    def __init__(self, suppresses: bool) -> None:
        super().__init__()
        block = torchvision.ops.Conv2dNormActivation
        self.stem = torch.nn.Sequential(
            *(block(a, b, 3, 2, activation_layer=torch.nn.SiLU) for a, b in [(3, 8), (8, 16)])
        )
        self.down = block(16, 24, 3, 2, activation_layer=torch.nn.SiLU)
        self.heads = torch.nn.ModuleList(torch.nn.Conv2d(width, 4 + 5, 3, padding=1) for width in [40, 48])
        self.suppresses = suppresses

    def forward(self, image: Any) -> tuple[Any, ...]:
        fine = self.stem(image)
        coarse = self.down(fine)
        levels = [
            torch.cat([fine, torch.nn.functional.interpolate(coarse, scale_factor=2.0)], 1),
            torch.cat([coarse, torch.nn.functional.max_pool2d(coarse, 5, 1, 2)], 1),
        ]
        rows = []
        for level, head, stride in zip(levels, self.heads, [4, 8], strict=True):
            y, x = torch.meshgrid(torch.arange(level.shape[2]), torch.arange(level.shape[3]), indexing="ij")
            centre = (torch.stack([x, y], -1).reshape(-1, 2) + 0.5) * stride
            cells = head(level).flatten(2).transpose(1, 2).sigmoid()
            reach = cells[..., :4] * 3 * stride
            rows.append(torch.cat([centre - reach[..., :2], centre + reach[..., 2:], cells[..., 4:]], -1))
        found = torch.cat(rows, 1)
        if not self.suppresses:
            return (found,)
        scores, labels = found[0, :, 4:].max(1)
        likely = scores > 0.6
        boxes, scores, labels = found[0, :, :4][likely], scores[likely], labels[likely]
        kept = torchvision.ops.nms(boxes + labels[:, None] * 1000.0, scores, 0.4)
        return boxes[kept], scores[kept], labels[kept]


def _hub(kind: str, outputs: str, small: Callable[[], dict[str, Any]]) -> Callable[[str | None, list[str]], Any]:
    def build(repository: str | None, inputs: list[str]) -> Any:
        network = getattr(transformers, kind)
        model = network.from_pretrained(repository) if repository else network(network.config_class(**small()))
        model.set_attn_implementation("eager")
        model.config.use_cache = False
        return Keyed(model, inputs, outputs.split())

    return build


def _detr() -> dict[str, Any]:
    backbone = transformers.ResNetConfig(**RESNET, out_features=["stage4"])
    return {**SEQ2SEQ, "backbone_config": backbone, "num_queries": 10}


NETWORKS: dict[str, Callable[[str | None, list[str]], Any]] = {
    "bert": _hub("BertModel", "last_hidden_state", lambda: {**LAYERS, **WORDS}),
    "distilbert": _hub(
        "DistilBertModel",
        "last_hidden_state",
        lambda: {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48, **WORDS},
    ),
    "gpt2": _hub("GPT2LMHeadModel", "logits", lambda: {"n_embd": 32, "n_layer": 2, "n_head": 2, **WORDS}),
    "t5": _hub(
        "T5ForConditionalGeneration",
        "logits",
        lambda: {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2, **WORDS},
    ),
    "resnet": _hub("ResNetForImageClassification", "logits", lambda: RESNET),
    "vit": _hub("ViTForImageClassification", "logits", lambda: LAYERS),
    "dinov2": _hub("Dinov2Model", "last_hidden_state", lambda: {**LAYERS, "image_size": 70}),
    "detr": _hub("DetrForObjectDetection", "logits pred_boxes", _detr),
    "wav2vec2": _hub(
        "Wav2Vec2ForCTC", "logits", lambda: {**LAYERS, "conv_dim": [16] * 7, "num_conv_pos_embedding_groups": 4}
    ),
    "mobilenet": lambda *_: torchvision.models.mobilenet_v3_small(width_mult=0.5, num_classes=10),
    "convnext": lambda *_: torchvision.models.ConvNeXt(
        [CNBlockConfig(16, 32, 1), CNBlockConfig(32, None, 2)], layer_scale=0.5, num_classes=10
    ),
    "swin": lambda *_: torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [7, 7], num_classes=10),
    "detector": lambda *_: Detector(suppresses=False),
    "detector_nms": lambda *_: Detector(suppresses=True),
}


def _seed(model: Any) -> None:
    """Usual starting values are zeros, ones or so small that a wrong use of them would not show."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim == 1:
            tensor += torch.empty_like(tensor).uniform_(-0.1, 0.1)
        elif not name.endswith("original0"):
            tensor.normal_(std=(1.5 / tensor[0].numel()) ** 0.5)


def export(
    network: str,
    repository: str | None,
    inputs: dict[str, npt.NDArray[Any]],
    axes: dict[str, dict[int, str]],
    path: Path,
) -> None:
    """With no repository, the network is small and its weights come from a seed."""
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    model = NETWORKS[network](repository, list(inputs)).eval()
    if repository is None:
        _seed(model)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        arguments = tuple(map(torch.from_numpy, inputs.values()))
        torch.onnx.export(
            model, arguments, path, input_names=list(inputs), dynamic_axes=axes, dynamo=False, opset_version=17
        )
