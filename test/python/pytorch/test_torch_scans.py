"""`scan` and `associative_scan`, against loops in Python."""

import numpy as np
import pytest
import torch
from torch._higher_order_ops.associative_scan import associative_scan
from torch._higher_order_ops.scan import scan

from torch_compiling import QUIET, RECENT_EXPORT, compiled, device, exported, fresh  # noqa: F401

pytestmark = QUIET


def state_space(decay, update):
    return associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (decay, update), dim=1)[1]


def token_by_token(decay, update):
    states = [update[:, 0]]
    for t in range(1, update.shape[1]):
        states.append(decay[:, t] * states[-1] + update[:, t])
    return torch.stack(states, 1)


def test_a_state_space_layer_of_any_length(device):  # noqa: F811
    fast, built = compiled(state_space)
    for length in 37, 200, 256, 129:
        decay, update = torch.rand(2, length, 5, device=device) ** 0.1, torch.randn(2, length, 5, device=device)
        torch.testing.assert_close(fast(decay, update), token_by_token(decay, update))
    assert len(built) == 2
    assert not any(it.synchronizes for it in built)


@RECENT_EXPORT
def test_an_exported_state_space_layer_serves_any_length(target):
    length = torch.export.Dim("length", min=2)
    program = exported(state_space, torch.rand(2, 9, 3), torch.rand(2, 9, 3), [{1: length}] * 2)
    exe = program.compile(target)
    for tokens in 2, 64, 65, 200:
        decay, update = torch.rand(2, 2, tokens, 3)
        [result] = exe.run({"x": decay.numpy(), "y": update.numpy()})
        np.testing.assert_allclose(result, token_by_token(decay, update), rtol=1e-5)


def test_a_scan_carries_a_state_and_stacks_its_items(device):  # noqa: F811
    weights, table = torch.randn(4, 4, device=device), torch.randn(9, 4, device=device)

    def step(state, token):
        state = torch.tanh(state @ weights + table[token])
        return state, state.sum(-1)

    def model(state, tokens):
        return scan(step, state, tokens, reverse=True)

    fast, built = compiled(model)
    for length in 3, 6, 11:
        state, tokens = torch.randn(2, 4, device=device), torch.randint(9, (length, 2), device=device)
        last, items = fast(state, tokens)
        for t in reversed(range(length)):
            state, item = step(state, tokens[t])
            torch.testing.assert_close(items[t], item, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(last, state, atol=1e-4, rtol=1e-4)
    assert len(built) == 2


@pytest.mark.slow
def test_mamba_compiles_whole(device):  # noqa: F811
    transformers = pytest.importorskip("transformers")
    config = transformers.MambaConfig(vocab_size=50, hidden_size=16, num_hidden_layers=2)
    model = transformers.MambaModel(config).eval().to(device)
    tokens = torch.randint(50, (2, 70), device=device)
    fast, _ = compiled(lambda it: model(it, use_cache=False).last_hidden_state)
    torch.testing.assert_close(fast(tokens), model(tokens, use_cache=False).last_hidden_state, atol=1e-4, rtol=1e-4)
