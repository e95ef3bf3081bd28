"""MiniLM's sentence embeddings in lower precisions, with its real weights. `pytest -rP` prints the figures."""

import numpy as np
import pytest

import ingot
from benchmarks import minilm

# Calibration sees none of the sentences that are measured.
OTHER_SENTENCES = [
    "Our train was cancelled, so we shared a taxi with two strangers.",
    "Why does the printer say that it is out of paper?",
    "The committee will publish its findings on 14 October.",
    "Bees navigate by the sun, even when clouds hide most of the sky.",
    "Good morning.",
    "Add the index before the table grows, or every query will scan it.",
    "He tuned the old piano, and then played until the neighbours knocked.",
    "Copper prices fell 3% after the strike in Chile ended.",
]


def fetched(name):
    try:
        minilm.download("tokenizer.json")
        return minilm.download(name)
    except OSError as reason:
        pytest.skip(f"cannot fetch {name} of {minilm.REPOSITORY}: {reason}")


def embeddings(tokens, inputs):
    sums = (tokens * inputs["attention_mask"][..., None]).sum(1, dtype=np.float64)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def least_cosine(actual, expected, inputs):
    return (embeddings(actual, inputs) * embeddings(expected, inputs)).sum(1).min()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("precision", "has_samples", "least"),
    [
        ("fp16", False, 0.9999),
        ("int8", True, 0.99),
        slow("fp8", True, 0.99),
        slow("bf16", False, 0.999),
        slow("int4-weights", False, 0.95),
        slow("int4-weights", True, 0.975),
    ],
)
def test_the_embeddings_keep_their_direction(precision, has_samples, least):
    path = fetched("onnx/model.onnx")
    inputs = minilm.sentence_batch(11, 32)
    samples = [minilm.sentence_batch(8, 32, OTHER_SENTENCES)] if has_samples else None
    exe = ingot.parse_onnx(path).compile("cpu", precision, calibration=samples)
    cosine = least_cosine(exe.run(inputs)[0], minilm.onnx_runtime(path, 1).run(None, inputs)[0], inputs)
    print(f"{precision}: the least cosine is {cosine:.7f}")
    assert least < cosine < 1


def test_the_published_int8_model_agrees_with_onnx_runtime():
    """A value that rounds to the next code moves all that follows, so the two agree less closely than floats do."""
    path = fetched("onnx/model_quantized.onnx")
    inputs = minilm.sentence_batch(11, 32)
    exe = ingot.parse_onnx(path).compile("cpu")
    assert sum("quant_dot" in kernel.ops for kernel in exe.kernels) == 36
    actual, expected = exe.run(inputs)[0], minilm.onnx_runtime(path, 1).run(None, inputs)[0]
    unquantized = minilm.onnx_runtime(fetched("onnx/model.onnx"), 1).run(None, inputs)[0]
    cosine, of_quantizing = least_cosine(actual, expected, inputs), least_cosine(expected, unquantized, inputs)
    print(f"the least cosine is {cosine:.7f}; ONNX Runtime's against the float32 model is {of_quantizing:.7f}")
    assert cosine > max(0.995, of_quantizing)
