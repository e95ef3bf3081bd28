"""The models that are timed in 8 bits or with 4-bit weights, each against Ingot's own fp16."""

GROUP = "low"
ROWS = [1, 16, 32, 64, 128, 512, 4096]

# The function of `seeded_graphs` that builds each model, its arguments, and the precisions in which it is timed.
MODELS: dict[str, tuple[str, tuple[int, ...], list[str]]] = {
    "resnet50/b128": ("resnet50", (128,), ["int8", "fp8"]),
    "mobilenet_v2/b128": ("mobilenet_v2", (128,), ["int8"]),
    "bert_large/b64": ("bert_large", (64,), ["int8", "fp8"]),
    "vit_large/b128": ("vit_large", (128,), ["int8", "fp8"]),
    "prompt_8b/4096": ("prompt_8b", (4096,), ["fp8"]),
    "flux/4608": ("flux", (4608,), ["fp8"]),
}
CONVERTED = {
    f"{GROUP}/{model}/{precision}": (builder, sizes, precision)
    for model, (builder, sizes, precisions) in MODELS.items()
    for precision in precisions
}
# The rows, and the weights that share a scale.
FOUR_BITS = {f"{GROUP}/int4/g{group}/{rows}": (rows, group) for group in (128, 32) for rows in ROWS}
CASES = [*CONVERTED, *FOUR_BITS]
