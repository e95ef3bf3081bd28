"""What 4-bit weights and FP8 attention cost a small language model. `pytest -rP` prints the figures."""

from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import transformers

import ingot
from onnx_graphs import make_model, node, tensor_info
from programs import ROOT

TOKENS = 256
MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits


def pieces(tokenizer, text, count):
    ids = np.array(tokenizer(" ".join(text.split()), verbose=False).input_ids)
    return [{"ids": it} for it in ids[: count * TOKENS].reshape(count, 1, TOKENS)]


def perplexity(exe, texts):
    losses = [
        torch.nn.functional.cross_entropy(torch.as_tensor(exe.run(it)[0][0, :-1]), torch.as_tensor(it["ids"][0, 1:]))
        for it in texts
    ]
    return float(torch.stack(losses).mean().exp())


def fetched(name):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        return tokenizer, transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    except OSError as reason:
        pytest.skip(f"cannot fetch {name}: {reason}")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_four_bit_weights_keep_the_perplexity(name):
    tokenizer, model = fetched(name)
    # Calibration reads Python's reference, and the measure is taken on a licence.
    samples = pieces(tokenizer, topics["execmodel"] + topics["objects"] + topics["exceptions"], 8)
    texts = pieces(tokenizer, (ROOT / "LICENSE").read_text(), 7)
    program = ingot.from_torch(torch.export.export(Logits(model), (torch.as_tensor(texts[0]["ids"]),)))
    original = perplexity(program.compile("cpu"), texts)
    searched = perplexity(program.compile("cpu", "int4-weights"), texts)
    calibrated = perplexity(program.compile("cpu", "int4-weights", calibration=samples), texts)
    rounded = perplexity(program.compile("cpu", "int4-weights+int8-activations", calibration=samples), texts)
    print(f"float32 {original:.1f}, int4 {searched:.1f}, int4 with samples {calibrated:.1f}, W4A8 {rounded:.1f}")
    assert calibrated - original < (searched - original) / 2
    assert calibrated != rounded < 1.1 * calibrated


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_fp8_attention_keeps_the_perplexity(name):
    """The simulator runs each attention, and PyTorch the rest."""
    tokenizer, model = fetched(name)
    texts = [torch.as_tensor(it["ids"]) for it in pieces(tokenizer, (ROOT / "LICENSE").read_text(), 7)]
    heads = model.config.num_attention_heads
    counts = {"q": heads, **dict.fromkeys("kv", getattr(model.config, "num_key_value_heads", heads))}
    inputs = [tensor_info(it, [1, count, "tokens", model.config.hidden_size // heads]) for it, count in counts.items()]
    graph = make_model([node("Attention", "q k v", "y", is_causal=1)], inputs, ["y"], opset=23)
    exe = ingot.parse_onnx(graph.SerializeToString()).compile("sim:sm_89", "fp8-attention")
    assert not exe.slow_paths

    def attend(_module, q, k, v, _mask, **_options):
        operands = {it: x.contiguous().numpy() for it, x in zip("qkv", (q, k, v), strict=True)}
        return torch.as_tensor(exe.run(operands)[0]).transpose(1, 2), None

    @torch.no_grad()
    def measure():
        return float(torch.stack([model(ids, labels=ids).loss for ids in texts]).mean().exp())

    original = measure()
    transformers.AttentionInterface.register("ingot_fp8", attend)
    model.set_attn_implementation("ingot_fp8")
    rounded = measure()
    print(f"float32 {original:.2f}, FP8 attention {rounded:.2f}")
    assert original != rounded < 1.02 * original
