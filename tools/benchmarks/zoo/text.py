"""Encoders of text, and long contexts. Each has the published widths, and few layers."""

from typing import Any

import torch
import transformers

from .network import Layers, Network

WORDS = 32000


def _padded(model: Any, batch: int, length: int) -> Network:
    def call(it: Any, ids: Any, mask: Any) -> Any:
        return it.model(ids, attention_mask=mask).last_hidden_state

    mask = torch.arange(length) < length - 1 - torch.arange(batch)[:, None]
    inputs = {"input_ids": torch.randint(WORDS, (batch, length)), "attention_mask": mask.long()}
    return Network(Layers(call, model=model), inputs)


def t5_encoder(tiny: bool) -> Network:
    """Four layers of T5 v1.1 Large, on 8 rows of 512 tokens."""
    sizes = {"d_model": 32, "d_ff": 64, "num_heads": 2} if tiny else {"d_model": 1024, "d_ff": 2816, "num_heads": 16}
    config = transformers.T5Config(num_layers=2 if tiny else 4, feed_forward_proj="gated-gelu", **sizes)
    return _padded(transformers.T5EncoderModel(config), *((2, 16) if tiny else (8, 512)))


def modernbert(tiny: bool) -> Network:
    """Six layers of ModernBERT Base, of which four have a sliding window, on 8,192 tokens."""
    small = {"hidden_size": 48, "intermediate_size": 64, "local_attention": 8} if tiny else {}
    config = transformers.ModernBertConfig(num_hidden_layers=2 if tiny else 6, **small)
    return _padded(transformers.ModernBertModel(config), 1, 32 if tiny else 8192)


def qwen3(tiny: bool) -> Network:
    """Two layers of Qwen3-1.7B, on a prompt of 8,192 tokens."""
    width, head, length = (64, 16, 32) if tiny else (2048, 128, 8192)
    config = transformers.Qwen3Config(
        vocab_size=WORDS,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=2,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=head,
    )
    model = transformers.Qwen3Model(config)
    module = Layers(lambda it, ids: it.model(ids, use_cache=False).last_hidden_state, model=model)
    return Network(module, {"input_ids": torch.randint(WORDS, (1, length))})
