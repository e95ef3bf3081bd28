"""Modules of PyTorch with seeded weights, as a user would hand them to `torch.compile`."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torchvision.models.resnet import Bottleneck, ResNet

from . import decoder, networks
from .case import Settings
from .exports import Calling, converted, vary_vectors
from .peer_setup import use_fused_attention

# Takes the keywords of `torch.compile`, or none for eager PyTorch, and gives a call.
Compiling = Callable[..., Callable[[], Any]]


@dataclass
class Model:
    compile: Compiling
    # The result in float32.
    reference: Any
    # What is timed, if not the call whose result is checked. It takes the same keywords.
    timed: Compiling | None = None
    # Whether Inductor searches for each kernel's configuration, which gives it its best products of one row.
    tunes: bool = False


def _calling(module: Any, arguments: list[Any], **how: Any) -> Callable[[], Any]:
    return partial(torch.compile(module, dynamic=False, **how) if how else module, *arguments)


def _stock(module: Any, inputs: dict[str, Any], settings: Settings, dtype: Any = torch.half) -> Model:
    use_fused_attention("attention_mask" in inputs)
    module = vary_vectors(module).to(settings.device, dtype)
    arguments = [converted(it, dtype).to(settings.device) for it in inputs.values()]
    reference = copy.deepcopy(module).float()(*(converted(it, torch.float32) for it in arguments))
    return Model(partial(_calling, module, arguments), reference)


def bert(batch: int, settings: Settings) -> Model:
    return _stock(networks.bert_base(settings), networks.usual_tokens(batch, settings), settings)


def resnet50(batch: int, settings: Settings) -> Model:
    """With its channels last, which is cuDNN's best."""
    module = ResNet(Bottleneck, [1, 1, 1, 1] if settings.tiny else [3, 4, 6, 3]).to(memory_format=torch.channels_last)
    image = networks.images(batch, 224, settings)["image"].to(memory_format=torch.channels_last)
    return _stock(module, {"image": image}, settings)


def vit(batch: int, settings: Settings) -> Model:
    config = transformers.ViTConfig(**({**networks.SMALL, "image_size": 32} if settings.tiny else {}))
    module = Calling(transformers.ViTModel(config, add_pooling_layer=False), lambda it, x: it(x).last_hidden_state)
    return _stock(module, networks.images(batch, 224, settings), settings)


def gpt2(batch: int, settings: Settings) -> Model:
    config = transformers.GPT2Config(**({"n_embd": 48, "n_layer": 1} if settings.tiny else {}))
    module = Calling(transformers.GPT2LMHeadModel(config), lambda it, ids: it(ids, use_cache=False).logits)
    return _stock(module, {"ids": torch.randint(config.vocab_size, (batch, 8 if settings.tiny else 256))}, settings)


def _decoder(batch: int, tokens: int, length: int, settings: Settings) -> Model:
    """Four layers of Llama-8B, and a vocabulary that is too small to count. Single tokens fill the cache's last row."""
    sizes = decoder.TINY if settings.tiny else dataclasses.replace(decoder.LLAMA_8B, layers=4, words=1024)
    with torch.device(settings.device):
        module = decoder.Decoder(sizes, batch, length)
        positions = torch.arange(length - tokens, length).repeat(batch, 1)
        arguments = [torch.randint(sizes.words, (batch, tokens)), torch.arange(batch), positions]
    return Model(partial(_calling, module, arguments), module(*arguments, torch.float32), tunes=batch * tokens == 1)


def decoder_step(batch: int, settings: Settings) -> Model:
    return _decoder(batch, 1, 16 if settings.tiny else 1024, settings)


def decoder_prompt(settings: Settings) -> Model:
    length = 16 if settings.tiny else 2048
    return _decoder(1, length, length, settings)


def experts(family: str, batch: int, tokens: int, settings: Settings) -> Model:
    """One layer's mixture in bf16, of Qwen3-30B-A3B or of Mixtral-8x7B."""
    if family == "qwen3":
        width, inner, count = (64, 32, 16) if settings.tiny else (2048, 768, 128)
        config = transformers.Qwen3MoeConfig(
            hidden_size=width, moe_intermediate_size=inner, num_experts=count, norm_topk_prob=True
        )
        block = transformers.models.qwen3_moe.modeling_qwen3_moe.Qwen3MoeSparseMoeBlock
    else:
        width, inner, count = (64, 128, 8) if settings.tiny else (4096, 14336, 8)
        config = transformers.MixtralConfig(hidden_size=width, intermediate_size=inner, num_local_experts=count)
        block = transformers.models.mixtral.modeling_mixtral.MixtralSparseMoeBlock
    config._experts_implementation = "grouped_mm"
    with torch.device(settings.device):
        module = block(config).bfloat16().eval()
        for weights in module.parameters():
            weights.normal_(0, weights.shape[-1] ** -0.5)
        x = torch.randn(batch, min(tokens, 40) if settings.tiny else tokens, width, dtype=torch.bfloat16)
        # Scores that tie in 16 bits would send a token to other experts on each side, so they are made distinct.
        module.gate.weight.copy_(torch.eye(count, width))
        x[..., :count] = torch.rand(*x.shape[:2], count).argsort() * (4 / count) - 2
    wide = copy.deepcopy(module).float()
    wide.experts.config._experts_implementation = "eager"
    return Model(partial(_calling, module, [x]), wide(x.float()), tunes=batch * tokens == 1)


def generate(settings: Settings) -> Model:
    """64 greedy tokens from Llama-3.2-1B's shape, with a static cache. The second token's logits are checked."""
    sizes = decoder.TINY if settings.tiny else decoder.LLAMA_1B
    config = transformers.LlamaConfig(
        hidden_size=sizes.width,
        intermediate_size=sizes.inner,
        num_hidden_layers=sizes.layers,
        num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.key_heads,
        vocab_size=sizes.words,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    with torch.device(settings.device):
        module = vary_vectors(transformers.LlamaForCausalLM(config)).bfloat16()
        prompt = torch.randint(sizes.words, (1, 32))
    count = 4 if settings.tiny else 64
    options = {"max_new_tokens": count, "do_sample": False, "cache_implementation": "static", "pad_token_id": 0}
    copies: dict[str, Any] = {}

    def generating(more: dict[str, Any], **how: Any) -> Callable[[], Any]:
        # A model keeps one compiled call and one cache, so each side has its own.
        own = copies.setdefault(str(how), copy.copy(module))
        compiling = transformers.CompileConfig(**how)
        compiling._compile_all_devices = True
        return partial(own.generate, prompt, compile_config=compiling, disable_compile=not how, **options, **more)

    def second_logits(**how: Any) -> Callable[[], Any]:
        call = generating({"output_logits": True, "return_dict_in_generate": True}, **how)
        return lambda: call().logits[1]

    first = generating({})()[:, : prompt.shape[1] + 1]
    reference = copy.deepcopy(module).float()(first).logits[:, -1]
    return Model(second_logits, reference, partial(generating, {}))
