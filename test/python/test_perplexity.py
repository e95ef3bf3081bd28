"""What 4-bit weights cost a small language model with its real weights. `pytest -rP` prints the figures."""

from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import transformers

import ingot
from programs import ROOT

TOKENS = 256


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


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_four_bit_weights_keep_the_perplexity(name):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    except OSError as reason:
        pytest.skip(f"cannot fetch {name}: {reason}")
    # Calibration reads Python's reference, and the measure is taken on a licence.
    samples = pieces(tokenizer, topics["execmodel"] + topics["objects"] + topics["exceptions"], 8)
    texts = pieces(tokenizer, (ROOT / "LICENSE").read_text(), 7)
    program = ingot.from_torch(torch.export.export(Logits(model), (torch.as_tensor(texts[0]["ids"]),)))
    original = perplexity(program.compile("cpu"), texts)
    searched = perplexity(program.compile("cpu", "int4-weights"), texts)
    calibrated = perplexity(program.compile("cpu", "int4-weights", calibration=samples), texts)
    print(f"float32 {original:.1f}, int4 {searched:.1f}, int4 with samples {calibrated:.1f}")
    assert calibrated - original < (searched - original) / 2
