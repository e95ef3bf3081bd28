"""The example that serves gives each request the tokens that transformers gives it alone."""

import numpy as np
import pytest
import transformers

import generate_text
import ingot
import serve_requests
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


@pytest.mark.slow
def test_a_published_model(question):  # noqa: F811
    tokenizer = transformers.AutoTokenizer.from_pretrained(PUBLISHED)
    texts = ["Name three rivers.", "Write a haiku about rain.", "What is 12 times 12?"]
    prompts = [question, *(generate_text.encode(tokenizer, text) for text in texts)]
    requests = [Request(prompt, 12 + 6 * i) for i, prompt in enumerate(prompts)]
    list(serve_requests.serve(serve_requests.compile_model(PUBLISHED, 12, "cpu"), requests, set(), budget=48))
    assert [it.answer for it in requests] == [greedy(PUBLISHED, it.prompt, it.most) for it in requests]
