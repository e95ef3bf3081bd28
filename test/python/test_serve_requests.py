"""The example that serves gives each request the tokens that transformers gives it alone."""

import numpy as np
import pytest
import torch
import transformers

import generate_text
import ingot
import serve_requests
from sampling import Sampling, sample
from serve_requests import Request
from test_generate_text import PUBLISHED, folder, greedy, question  # noqa: F401 (fixtures)


@pytest.mark.parametrize("folder", ["llama"], indirect=True)
def test_requests_come_and_go_on_one_compile(folder):  # noqa: F811
    exe = serve_requests.compile_model(str(folder), 5, "cpu")
    assert sum(it.ops == ["scatter_in_place"] for it in exe.kernels) == 4
    assert [it.ops.count("gather") for it in exe.kernels if it.family == "attention"] == [2, 2]
    random = np.random.default_rng(0)
    sizes = [(21, 12), (1, 3), (4, 20), (17, 1), (2, 30), (9, 7)]
    requests = [Request(random.integers(1, 64, length).tolist(), most) for length, most in sizes]
    done = list(serve_requests.serve(exe, requests, set(), budget=14))
    assert len(done) == len(requests)
    assert done != requests
    assert [it.answer for it in requests] == [greedy(folder, it.prompt, it.most) for it in requests]
    with pytest.raises(ingot.Error, match="needs 6 pages"):
        next(serve_requests.serve(exe, [Request([1], 90)], set()))

    def sampled():
        return [Request(it.prompt, it.most, Sampling(2, 20, 0.9, 1.3), seed) for seed, it in enumerate(requests)]

    together, alone = sampled(), sampled()
    list(serve_requests.serve(exe, together, set(), budget=14))
    for each in alone:
        list(serve_requests.serve(exe, [each], set()))
    assert [it.answer for it in together] == [it.answer for it in alone] != [it.answer for it in requests]


def check_greedy_in_half(name, requests, machine, **limits):
    """A token may only differ from float32's where rounding can tie their logits."""
    exe = serve_requests.compile_model(name, 40, machine, torch.float16)
    assert len(list(serve_requests.serve(exe, requests, set(), **limits))) == len(requests)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for it in requests:
        logits = model(torch.tensor([it.prompt + it.answer])).logits[0, len(it.prompt) - 1 : -1].detach()
        chosen = logits[range(it.most), it.answer]
        assert (logits.amax(1) - chosen <= 4 * torch.finfo(torch.half).eps * logits.abs().amax(1)).all()


@pytest.mark.parametrize("machine", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("folder", ["llama"], indirect=True)
def test_requests_in_half_get_the_tokens_of_float32(folder, machine):  # noqa: F811
    random = np.random.default_rng(1)
    sizes = [(40, 12), (1, 3), (4, 20), (17, 1), (2, 30), (9, 7)]
    requests = [Request(random.integers(1, 64, length).tolist(), most) for length, most in sizes]
    check_greedy_in_half(str(folder), requests, machine, budget=24)


@pytest.mark.parametrize("machine", ["cpu", "sim:sm_80"])
def test_sampling_has_the_distribution_of_transformers(machine):
    """Evenly spread numbers in place of random ones give each token its share."""

    class Sample(torch.nn.Module):
        def forward(self, logits, seen, settings):
            return sample(logits.expand(len(settings), -1), seen.expand(len(settings), -1), settings, 16)

    count = 200
    logits = torch.randn(1, 100, generator=torch.Generator().manual_seed(0))
    seen = logits.argsort()[:, [-1, -3, -3, 0]]
    exe = ingot.from_torch(torch.export.export(Sample(), (logits, seen, torch.ones(count, 5)))).compile(machine)
    assert not exe.synchronizes
    for how in Sampling(0.7, 12, 0.8, 1.5), Sampling(3.0, 5, 1.0, 1.0), Sampling(0.0, 9, 0.5, 2.0):
        settings = np.float32([how.row((i + 0.5) / count) for i in range(count)])
        [tokens] = exe.run({"logits": logits.numpy(), "seen": seen.numpy(), "settings": settings})
        scores = transformers.LogitsProcessorList(
            [
                transformers.RepetitionPenaltyLogitsProcessor(how.repetition_penalty),
                transformers.TemperatureLogitsWarper(how.temperature or 1e-6),
                transformers.TopKLogitsWarper(how.top_k),
                transformers.TopPLogitsWarper(how.top_p),
            ]
        )(seen, logits)
        np.testing.assert_allclose(np.bincount(tokens, minlength=100) / count, scores[0].softmax(0), atol=1 / count)


@pytest.mark.slow
def test_a_published_model(question):  # noqa: F811
    tokenizer = transformers.AutoTokenizer.from_pretrained(PUBLISHED)
    texts = ["Name three rivers.", "Write a haiku about rain.", "What is 12 times 12?"]
    prompts = [question, *(generate_text.encode(tokenizer, text) for text in texts)]
    requests = [Request(prompt, 12 + 6 * i) for i, prompt in enumerate(prompts)]
    list(serve_requests.serve(serve_requests.compile_model(PUBLISHED, 12, "cpu"), requests, set(), budget=48))
    assert [it.answer for it in requests] == [greedy(PUBLISHED, it.prompt, it.most) for it in requests]
    check_greedy_in_half(PUBLISHED, [Request(it.prompt, it.most) for it in requests], None, budget=48)
