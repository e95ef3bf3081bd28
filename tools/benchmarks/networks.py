"""Networks of the published sizes, with seeded weights."""

from typing import Any

import torch
import transformers
from torch.fx.experimental.optimization import fuse
from torchvision.models.resnet import Bottleneck, ResNet

from .case import Settings
from .exports import Calling, exported, vary_vectors
from .race import Workload

SMALL = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 1}


def tokens(batch: int, length: int) -> dict[str, Any]:
    """The rows are padded at their ends, by different amounts."""
    kept = length - 1 - torch.arange(batch) % (length // 2)
    mask = torch.arange(length) < kept[:, None]
    return {"input_ids": torch.randint(30000, (batch, length)), "attention_mask": mask.long()}


def usual_tokens(batch: int, settings: Settings) -> dict[str, Any]:
    return tokens(batch, 8 if settings.tiny else 128)


def _encode(bert: Any, input_ids: Any, attention_mask: Any, token_type_ids: Any = None) -> Any:
    return bert(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids).last_hidden_state


def encoder(**config: int) -> Calling:
    return Calling(transformers.BertModel(transformers.BertConfig(**config), add_pooling_layer=False), _encode)


def bert_base(settings: Settings) -> Any:
    return vary_vectors(encoder(**(SMALL if settings.tiny else {})))


def bert(batch: int, dtype: str, settings: Settings) -> Workload:
    return exported(f"bert-base-{batch}", bert_base(settings), usual_tokens(batch, settings), dtype, settings)


def folded_resnet50(settings: Settings) -> Any:
    """The batch norms are folded into the convolutions here, so that both sides have the same weights.

    The exporter would fold them after the weights are rounded to 16 bits, which makes its file another model.
    """
    return fuse(vary_vectors(ResNet(Bottleneck, [1, 1, 1, 1] if settings.tiny else [3, 4, 6, 3])))


def images(batch: int, side: int, settings: Settings) -> dict[str, Any]:
    return {"image": torch.randn(batch, 3, *[32 if settings.tiny else side] * 2)}


def resnet50(batch: int, dtype: str, settings: Settings) -> Workload:
    model = folded_resnet50(settings)
    return exported(f"folded-resnet50-{batch}", model, images(batch, 224, settings), dtype, settings)


def _features(name: str, model: Any, inputs: dict[str, Any], dtype: str, settings: Settings) -> Workload:
    whole = Calling(model, lambda model, x: model(x).last_hidden_state)
    return exported(name, vary_vectors(whole), inputs, dtype, settings)


def _vary_tables(model: Any, word: str) -> Any:
    """Tables of positions that start as zeros would hide a wrong index."""
    for name, table in model.named_parameters():
        if word in name:
            table.normal_(0, 0.1)
    return model


def vit(batch: int, dtype: str, settings: Settings) -> Workload:
    config = transformers.ViTConfig(**({**SMALL, "image_size": 32} if settings.tiny else {}))
    model = transformers.ViTModel(config, add_pooling_layer=False)
    return _features(f"vit-{batch}", model, images(batch, 224, settings), dtype, settings)


def sam(dtype: str, settings: Settings) -> Workload:
    small = {**SMALL, "image_size": 32, "mlp_dim": 64} if settings.tiny else {}
    # With the default range of 1e-10, every weight would be 0 in 16 bits.
    model = transformers.SamVisionModel(transformers.SamVisionConfig(initializer_range=0.02, **small))
    return _features("sam", _vary_tables(model, "pos"), images(1, 1024, settings), dtype, settings)


def whisper(batch: int, dtype: str, settings: Settings) -> Workload:
    """The encoder of Whisper small, on 30 seconds."""
    width, layers, frames = (48, 1, 8) if settings.tiny else (768, 12, 1500)
    sizes = {"d_model": width, "encoder_ffn_dim": 4 * width, "encoder_layers": layers, "max_source_positions": frames}
    config = transformers.WhisperConfig(encoder_attention_heads=12, **sizes)
    model = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    return _features(f"whisper-{batch}", model, {"sound": torch.randn(batch, 80, 2 * frames)}, dtype, settings)


def convnext(batch: int, dtype: str, settings: Settings) -> Workload:
    small = {"depths": [1, 1], "hidden_sizes": [16, 32], "num_stages": 2} if settings.tiny else {}
    model = transformers.ConvNextModel(transformers.ConvNextConfig(layer_scale_init_value=0.5, **small))
    return _features(f"convnext-{batch}", model, images(batch, 224, settings), dtype, settings)


def swin(batch: int, dtype: str, settings: Settings) -> Workload:
    small = {"image_size": 32, "window_size": 4, "embed_dim": 24, "depths": [2], "num_heads": [3]}
    config = transformers.SwinConfig(**(small if settings.tiny else {}))
    model = _vary_tables(transformers.SwinModel(config, add_pooling_layer=False), "bias_table")
    return _features(f"swin-{batch}", model, images(batch, 224, settings), dtype, settings)


def gpt2(batch: int, dtype: str, settings: Settings) -> Workload:
    """The logits of 256 tokens in each row."""
    config = transformers.GPT2Config(**({"n_embd": 48, "n_layer": 1} if settings.tiny else {}))
    model = Calling(transformers.GPT2LMHeadModel(config), lambda model, ids: model(ids, use_cache=False).logits)
    inputs = {"input_ids": torch.randint(config.vocab_size, (batch, 8 if settings.tiny else 256))}
    return exported(f"gpt2-{batch}", vary_vectors(model), inputs, dtype, settings)
