"""The example that generates text gives the tokens that transformers does."""

import itertools

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import generate_text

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


@pytest.mark.slow
def test_a_published_model_gives_the_same_64_tokens():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError as reason:
        pytest.skip(f"cannot fetch {name}: {reason}")
    prompt = generate_text.encode(tokenizer, "Explain in detail why the sky is blue.")
    exe = generate_text.compile_model(name, None, "cpu", None)
    tokens = [token for token, _ in itertools.islice(generate_text.generate(exe, prompt, 64), 64)]
    print(tokenizer.decode(tokens))
    np.testing.assert_array_equal(tokens, greedy(name, prompt, 64))
