"""The models that are timed in 8 bits or with 4-bit weights, each against Ingot's own fp16."""

from .zoo import cases as zoo

GROUP = "low"
ZOO_GROUP = "low_zoo"
ROWS = [1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096]

# The function of `seeded_graphs` that builds each model, its arguments, and the precisions in which it is timed.
MODELS: dict[str, tuple[str, tuple[int, ...], list[str]]] = {
    "resnet50/b128": ("resnet50", (128, 1), ["int8", "fp8"]),
    "resnet50/b1": ("resnet50", (1, 1), ["int8"]),
    "resnext50/b32": ("resnet50", (32, 32), ["int8"]),
    "bert_large/b1": ("bert_large", (1,), ["int8"]),
    "mobilenet_v2/b128": ("mobilenet_v2", (128,), ["int8"]),
    "bert_large/b64": ("bert_large", (64,), ["int8", "fp8"]),
    "vit_large/b128": ("vit_large", (128,), ["int8", "fp8"]),
    "prompt_8b/4096": ("prompt_8b", (4096,), ["fp8", "fp8+fp8-attention"]),
    "flux/4608": ("flux", (4608,), ["fp8", "fp8+fp8-attention"]),
    **{
        f"attention/h{head}/{tokens}{'_causal' * is_causal}": (
            "attention",
            (head, tokens, is_causal),
            ["fp8-attention"],
        )
        for head in (64, 128, 256)
        for tokens in (1024, 4096, 16384)
        for is_causal in (False, True)
    },
}
CONVERTED = {
    f"{GROUP}/{model}/{precision}": (builder, sizes, precision)
    for model, (builder, sizes, precisions) in MODELS.items()
    for precision in precisions
}
# The rows, the weights that share a scale, and whether the activations are rounded to int8.
FOUR_BITS = {f"{GROUP}/int4/g{group}/{rows}": (rows, group, False) for group in (128, 32) for rows in ROWS}
FOUR_BITS |= {f"{GROUP}/w4a8/g128/{rows}": (rows, 128, True) for rows in (16, 64, 512, 1024, 4096)}
# The zoo's case, and the precision.
ZOO = {
    f"{ZOO_GROUP}/{family}/{model}/{precision}": (case, precision)
    for case, (family, model) in zoo.CASES.items()
    for precision in ("int8", "fp8")
}
CASES = [*CONVERTED, *FOUR_BITS, *ZOO]
