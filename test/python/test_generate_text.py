"""The example that generates text gives the tokens that transformers does."""

import itertools

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
import transformers

import generate_text
from int4_export import export_int4

WORDS = [f"w{i}" for i in range(64)]


def greedy(folder, prompt, count):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.tensor([prompt])
    settings = {"do_sample": False, "max_new_tokens": count, "eos_token_id": None, "pad_token_id": 0}
    return model.generate(ids, attention_mask=torch.ones_like(ids), **settings)[0, len(prompt) :].tolist()


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def folder(request, tmp_path_factory):
    """A seeded model whose weights are large enough for its tokens to depend on their context."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        request.param,
        vocab_size=len(WORDS),
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=40,
        initializer_range=0.5,
        bos_token_id=None,
        eos_token_id=None,
    )
    path = tmp_path_factory.mktemp(request.param)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(path)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, WORDS[0]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(path)
    return path


def test_it_streams_transformers_tokens_until_the_context_is_full(folder, target, capsys):
    generate_text.main([str(folder), "w5 w9 w33 w2", "--target", target, "--onnx", str(folder / "kept.onnx")])
    expected = greedy(folder, [5, 9, 33, 2], 36)
    assert len(set(expected)) > 5
    assert capsys.readouterr().out.split() == [WORDS[token] for token in expected]


def test_a_prompt_that_fills_the_context_is_refused(folder, capsys):
    with pytest.raises(SystemExit):
        generate_text.main([str(folder), "w1 " * 40])
    assert "has 40 tokens and leaves room for 0" in capsys.readouterr().err


def check_int4(model, prompt, steps, where, folder):
    """Both start from an empty cache, and ONNX Runtime is fed the tokens that Ingot chooses."""
    export_int4(model, folder / "model.onnx")
    exe = generate_text.compile_model(str(folder), None, where, None)
    oracle = onnxruntime.InferenceSession(folder / "model.onnx")
    config, new, total = model.config, prompt, 0
    cache = [np.zeros((1, config.num_key_value_heads, 0, config.head_dim), np.float32)] * 2 * config.num_hidden_layers
    for token, logits in itertools.islice(generate_text.generate(exe, prompt, config.head_dim), steps):
        total += len(new)
        inputs = [np.array([new]), np.ones((1, total), np.int64), *cache]
        expected, *cache = oracle.run(None, {it.name: x for it, x in zip(exe.inputs, inputs, strict=True)})
        np.testing.assert_allclose(logits, expected[0, -1], rtol=0, atol=1e-4 * np.abs(expected[0, -1]).max())
        new = [token]


def test_an_int4_export_follows_onnx_runtime(target, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=2, initializer_range=0.2, **sizes)
    check_int4(transformers.LlamaForCausalLM(config), [5, 9, 33, 2], 8, target, tmp_path)


PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def question():
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(PUBLISHED)
    except OSError as reason:
        pytest.skip(f"cannot fetch {PUBLISHED}: {reason}")
    return generate_text.encode(tokenizer, "Explain in detail why the sky is blue.")


@pytest.mark.slow
def test_a_published_model_gives_the_same_64_tokens(question):
    exe = generate_text.compile_model(PUBLISHED, None, "cpu", None)
    tokens = [token for token, _ in itertools.islice(generate_text.generate(exe, question, 64), 64)]
    assert tokens == greedy(PUBLISHED, question, 64)


@pytest.mark.slow
def test_a_published_model_in_int4_follows_onnx_runtime(question, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(PUBLISHED, dtype=torch.float32)
    check_int4(model, question, 16, "cpu", tmp_path)
