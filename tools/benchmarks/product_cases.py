"""The matrix products and convolutions that are timed against the vendor's libraries, in groups."""

import random
import statistics

from .results import Result

LARGE = [
    (8192, 8192, 8192),
    (4096, 4096, 4096),
    (4096, 3072, 768),
    (4096, 768, 3072),
    (4096, 2304, 768),
    (2048, 14336, 4096),
    (12608, 768, 768),
    (128, 3072, 768),
    (128, 768, 3072),
    (1000, 1000, 1000),
]
# The width, the feed-forward width, and the width of Q, K and V together, of MiniLM, BERT-base, BERT-large, ViT-H,
# GPT-2 XL, Qwen2.5-0.5B, Llama-3.2-1B, Phi-3-mini, Qwen2.5-7B and Llama-2-7B.
LAYERS = [
    (384, 1536, 1152),
    (768, 3072, 2304),
    (1024, 4096, 3072),
    (1280, 5120, 3840),
    (1600, 6400, 4800),
    (896, 4864, 1152),
    (2048, 8192, 3072),
    (3072, 8192, 9216),
    (3584, 18944, 4608),
    (4096, 11008, 12288),
]
TOKENS = [77, 197, 256, 384, 512, 577, 1024, 1500, 2048, 3152, 4096, 8192]

# The image's side, channels, window and stride of some of MobileNetV2's depthwise layers, and of all of ConvNeXt-T's.
DEPTHWISE = [
    (112, 32, 3, 1),
    (112, 96, 3, 2),
    (28, 192, 3, 1),
    (14, 576, 3, 1),
    (7, 960, 3, 1),
    (56, 96, 7, 1),
    (28, 192, 7, 1),
    (14, 384, 7, 1),
    (7, 768, 7, 1),
]
# The image's side, filters, window and stride of ResNet, MobileNet, ConvNeXt-T and ViT-B.
FIRST_LAYERS = [(224, 64, 7, 2), (224, 32, 3, 2), (224, 96, 4, 4), (224, 768, 16, 16)]


def _drawn(count: int) -> list[tuple[int, int, int]]:
    everything = [
        (m, n, k)
        for m in TOKENS
        for width, inner, heads in LAYERS
        for n, k in ((width, width), (inner, width), (width, inner), (heads, width))
    ]
    return random.Random(0).sample([shape for shape in everything if shape not in LARGE], count)


def _resnet50() -> list[tuple[int, int, int, int, int]]:
    """The image's side, channels, filters, window and stride of each distinct convolution."""
    layers = [(224, 3, 64, 7, 2)]
    side, channels = 56, 64
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        layers += [
            (side, channels, width, 1, 1),
            (side, width, width, 3, stride),
            (side, channels, 4 * width, 1, stride),
        ]
        side, channels = side // stride, 4 * width
        layers += [(side, width, channels, 1, 1), (side, channels, width, 1, 1), (side, width, width, 3, 1)]
    return list(dict.fromkeys(layers))


def _label(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))


# For each group, the function of `products` that builds its cases, and each case's sizes.
GROUPS: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    "bf16": ("bf16", [*LARGE]),
    "drawn": ("bf16", [*_drawn(20)]),
    "triton": ("triton", [*LARGE[:7]]),
    "bias_gelu": ("bias_gelu", [(4096, 3072, 768)]),
    "gated": ("gated", [(512, 8192, 2048)]),
    "few_rows": ("bf16", [(1, 14336, 4096), (16, 14336, 4096), (1, 2048, 2048)]),
    "int4": ("int4", [(1, 14336, 4096)]),
    "int4_prompt": ("int4", [(512, 14336, 4096), (4096, 14336, 4096)]),
    "fp8": ("fp8", [*LARGE[:2]]),
    "fp8_blocks": ("fp8_blocks", [*LARGE[:2]]),
    "int8": ("int8", [*LARGE[:2]]),
    "tf32": ("tf32", [LARGE[1]]),
    "resnet50_b1": ("convolution", [(1, *layer) for layer in _resnet50()]),
    "resnet50_b64": ("convolution", [(64, *layer) for layer in _resnet50()]),
    "depthwise": ("depthwise", [(64, 56, 144, 3, 1), (64, 14, 384, 7, 1)]),
    "depthwise_b1": ("depthwise", [(1, *layer) for layer in DEPTHWISE]),
    "depthwise_b32": ("depthwise", [(32, *layer) for layer in DEPTHWISE]),
    "first_layer": ("first_layer", [(batch, *layer) for batch in (1, 64) for layer in FIRST_LAYERS]),
}
CASES = {
    f"product/{group}/{_label(sizes)}": (builder, sizes)
    for group, (builder, shapes) in GROUPS.items()
    for sizes in shapes
}


def print_means(results: list[Result]) -> None:
    for group in GROUPS:
        speeds = [
            it.peer_milliseconds / it.milliseconds
            for it in results
            if it.name.startswith(f"product/{group}/") and it.peer_milliseconds and it.milliseconds
        ]
        if len(speeds) > 1:
            mean = statistics.geometric_mean(speeds)
            print(f"product/{group}: {mean:.2f} in the geometric mean of {len(speeds)}, at least {min(speeds):.2f}")
