"""`flex_attention` against the eager one, or against plain attention where only a block mask hides keys."""

import math

import numpy as np
import pytest
import torch
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

from torch_compiling import QUIET, compiled, device, exported, fresh  # noqa: F401

pytestmark = [QUIET, pytest.mark.filterwarnings("ignore:flex_attention called without")]


def operands(where, queries=200, keys=200, dtype=torch.float32):
    sizes = [(2, 4, queries, 16), (2, 2, keys, 16), (2, 2, keys, 32)]
    return [torch.randn(it, dtype=dtype, device=where) for it in sizes]


def is_fused(exe):
    return sum(it.family == "attention" for it in exe.kernels) == 1 and not any(
        "scores" in it.reason for it in exe.slow_paths
    )


def functions(name, where):
    slopes = torch.rand(4, device=where)
    table = torch.randn(4, 400, device=where)
    documents = torch.arange(200, device=where) // 70
    return {
        "plain": (None, None),
        "causal alibi": (lambda s, b, h, i, j: s + slopes[h] * (j - i), lambda b, h, i, j: i >= j),
        "capped documents": (lambda s, *_: 2 * torch.tanh(s / 2), lambda b, h, i, j: documents[i] == documents[j]),
        "windows by head": (lambda s, b, h, i, j: s + table[h][i - j + 200], lambda b, h, i, j: (i - j).abs() < 9 * h),
        "sinks": (lambda s, *_: s + torch.tensor(0.5), lambda b, h, i, j: (j < 2 + b) | ((i >= j) & (i - j < 20))),
    }[name]


@pytest.mark.parametrize("name", ["plain", "causal alibi", "capped documents", "windows by head", "sinks"])
def test_it_is_one_kernel(name, device):  # noqa: F811
    """The first head of "windows by head" sees nothing, and gives zeros."""
    score_mod, mask_mod = functions(name, device)
    heads = 4 if name == "windows by head" else None
    mask = mask_mod and create_block_mask(mask_mod, 2, heads, 200, 200, device=device, BLOCK_SIZE=32)

    def attend(q, k, v):
        return flex_attention(q, k, v, score_mod, mask, enable_gqa=True).transpose(1, 2).flatten(2)

    fast, built = compiled(attend)
    inputs = operands(device)
    torch.testing.assert_close(fast(*inputs), attend(*inputs), atol=2e-5, rtol=2e-5)
    assert is_fused(built[0])


def test_keys_in_blocks_that_are_not_listed_are_hidden_and_not_read(device):  # noqa: F811
    """Eager PyTorch looks only at the mask function, so it is no reference here."""
    counts, blocks = torch.tensor([[[2]], [[1]]]), torch.tensor([[[[3, 1, 0, 0, 0]]], [[[4, 2, 0, 0, 0]]]])
    mask = BlockMask.from_kv_blocks(counts.int(), blocks.int(), BLOCK_SIZE=64, seq_lengths=(3, 320)).to(device)
    q, k, v = operands(device, 3, 320)
    seen = torch.tensor([[0, 1, 0, 1, 0], [0, 0, 0, 0, 1]], device=device).bool().repeat_interleave(64, 1)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, seen[:, None, None], enable_gqa=True)
    k, v = (it.masked_fill(~seen[:, None, :, None], math.nan) for it in (k, v))
    fast, _ = compiled(lambda *it: flex_attention(*it, block_mask=mask, enable_gqa=True))
    torch.testing.assert_close(fast(q, k, v), expected)


def test_the_statistics_of_the_rows(device):  # noqa: F811
    def attend(q, k, v):
        return flex_attention(q, k, v, lambda s, b, h, i, j: s - j * 0.1, enable_gqa=True, return_lse=True)

    inputs = operands(device, 20, 30)
    torch.testing.assert_close(compiled(attend)[0](*inputs), attend(*inputs))


def test_one_compile_serves_every_length(device):  # noqa: F811
    def attend(q, k, v, mask):
        return flex_attention(q, k, v, block_mask=mask, enable_gqa=True)

    def causal(b, h, i, j):
        return i >= j

    fast, built = compiled(attend)
    for length in 150, 300, 410:
        mask = create_block_mask(causal, None, None, length, length, device=device)
        inputs = operands(device, length, length)
        torch.testing.assert_close(fast(*inputs, mask), attend(*inputs, mask))
    assert len(built) == 2
    assert is_fused(built[1])


def test_an_exported_one_in_half(target):
    def attend(q, k):
        return flex_attention(q, k, k, lambda s, b, h, i, j: torch.where(i + 5 >= j, s, -math.inf))

    q, k = torch.randn(2, 1, 2, 40, 32).half()
    exe = exported(attend, q, k).compile(target)
    [result] = exe.run({"x": q.numpy(), "y": k.numpy()})
    np.testing.assert_allclose(np.asarray(result), attend(q.float(), k.float()), atol=4e-3)
    assert target == "ref" or is_fused(exe)


@pytest.mark.parametrize("machine", ["cpu", "sim:sm_90a", "sim:sm_80", "sim:gfx1100"])
def test_hidden_blocks_between_visible_ones_are_not_read(machine):
    """A weight of 0 would not get rid of their NaN."""

    def shows(b, h, i, j):
        return (j <= i) & ((j < 100) | (j >= 256))

    mask = create_block_mask(shows, None, None, 520, 520, device="cpu")

    def attend(q, k):
        return flex_attention(q, k, k, block_mask=mask, enable_gqa=True)

    q, k = torch.randn(1, 2, 520, 32).half(), torch.randn(1, 1, 520, 32).half()
    exe, expected = exported(attend, q, k).compile(machine), attend(q.float(), k.float())
    k[:, :, 128:256] = math.nan
    [result] = exe.run({"x": q.numpy(), "y": k.numpy()})
    np.testing.assert_allclose(np.asarray(result), expected, atol=4e-3)
