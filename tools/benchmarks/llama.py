"""A model of Llama-3.2-1B's shape: a prompt of 512 tokens, and one token after it."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

from .case import Settings
from .exports import Calling, converted, export, in_float32, vary_vectors
from .peer_setup import RowsInUse
from .race import DTYPES, Workload, bind, compare, relative_error, time_in_turn
from .results import Result

TIE = {"present.*": "past.*"}
GROUP_SIZE = 32


def _model(dtype: str, settings: Settings) -> Any:
    width, inner, layers, words = (128, 256, 2, 1000) if settings.tiny else (2048, 8192, 16, 128256)
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": words}
    config = transformers.LlamaConfig(num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True, **sizes)
    with torch.device(settings.device):
        return vary_vectors(transformers.LlamaForCausalLM(config)).to(DTYPES[dtype])


def _length(settings: Settings) -> int:
    return 8 if settings.tiny else 512


def _names(prefix: str, model: Any) -> list[str]:
    return [f"{prefix}.{layer}.{kind}" for layer in range(model.config.num_hidden_layers) for kind in ("key", "value")]


def _filled(cache: Any, past: tuple[Any, ...]) -> Any:
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    return cache


def _step(model: Any, ids: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    """The last token's logits, and the caches."""
    cache = _filled(transformers.DynamicCache(), past)
    logits = model(ids, position_ids=positions, past_key_values=cache, logits_to_keep=1).logits
    return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def _tokens(model: Any, first: int, count: int) -> dict[str, Any]:
    ids = torch.randint(model.config.vocab_size, (1, count), device=model.device)
    return {"input_ids": ids, "position_ids": first + torch.arange(count, device=model.device)[None]}


def prompt(dtype: str, settings: Settings) -> Workload:
    model = _model(dtype, settings)
    whole, inputs = Calling(model, _step).eval(), _tokens(model, 0, _length(settings))
    path = export(f"llama-prompt-{dtype}", whole, inputs, settings, output_names=["logits", *_names("present", model)])
    return Workload(path, inputs, in_float32(whole, inputs)[0], partial(whole, *inputs.values()), "PyTorch")


def token(dtype: str, settings: Settings) -> Workload:
    """Both sides write one row of each cache, and read those in use. Ingot's length of the past is symbolic."""
    model, length = _model(dtype, settings), _length(settings)
    whole, new = Calling(model, _step).eval(), _tokens(model, length, 1)
    sizes = (1, model.config.num_key_value_heads, 1024, model.config.head_dim)
    buffers = {name: torch.randn(sizes, dtype=model.dtype, device=model.device) for name in _names("past", model)}
    past = {name: buffer[:, :, :length] for name, buffer in buffers.items()}
    present = {name.replace("past", "present"): buffer[:, :, : length + 1] for name, buffer in buffers.items()}

    axes = ((None, None, *[{2: torch.export.Dim("past")}] * len(past)),)
    example = new | {name: tensor.contiguous() for name, tensor in past.items()}
    path = export(
        f"llama-token-{dtype}", whole, example, settings, output_names=["logits", *present], dynamic_shapes=axes
    )

    cache = RowsInUse([tensor.clone() for tensor in present.values()])
    peer: Any = Calling(model, lambda model, ids, at: model(ids, position_ids=at, past_key_values=cache).logits)
    work = Workload(path, new | past, in_float32(whole, example)[0], partial(peer, *new.values()), "PyTorch")
    # Freezing would make constants of the cache.
    work.tie, work.outputs, work.freezes, work.tunes = TIE, present, False, True
    work.sequel = partial(_measure_weights, work, model, _in_four_bits(whole, example), settings)
    return work


def _rounded_to_four_bits(weights: Any) -> Any:
    """As `--int4-weights` does: each group has a zero point, and a 16-bit scale that is rounded up."""
    groups = weights.unflatten(1, (-1, GROUP_SIZE))
    low = groups.amin(-1, keepdim=True).clamp(max=0)
    wanted = (groups.amax(-1, keepdim=True).clamp(min=0).double() - low) / 15
    nearest = wanted.half().double()
    scales = torch.where(nearest < wanted, nearest * (1 + 2**-10), nearest).half().float()
    zeros = (-low / scales).round()
    return ((((groups / scales).round() + zeros).clamp(0, 15) - zeros) * scales).flatten(1)


def _in_four_bits(whole: Any, inputs: dict[str, Any]) -> Any:
    rounded = copy.deepcopy(whole).float()
    for layer in rounded.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight = torch.nn.Parameter(_rounded_to_four_bits(layer.weight))
    return rounded(*(converted(tensor, torch.float32) for tensor in inputs.values()))[0]


def _measure_weights(
    work: Workload, model: Any, in_four_bits: Any, settings: Settings, token: Result, ours: Callable[[], Any]
) -> list[Result]:
    """The token against a kernel that moves as many bytes as its weights have, and against itself in 4 bits."""
    streamed = Result(f"{token.name}/stream", token.status, "torch.neg on as many bytes")
    half = torch.randn(sum(it.numel() for it in model.parameters()) // 2, dtype=model.dtype, device=model.device)
    stream = partial(torch.neg, half, out=torch.empty_like(half))

    packed = Result(f"{token.name}/int4", note="Ingot in fp16", peer_error=token.peer_error)
    exe = work.program().compile(settings.target, "int4-weights", weight_group_size=GROUP_SIZE, tie=TIE)
    call, output = bind(exe, work)
    call()
    exe.synchronize()
    packed.error, packed.kernels = relative_error(output, in_four_bits), len(exe.kernels)
    compare(packed)

    times = time_in_turn([ours, stream, call], 1, settings)
    streamed.milliseconds, streamed.peer_milliseconds, packed.milliseconds = times
    packed.peer_milliseconds = streamed.milliseconds
    return [streamed, packed]
