"""A ragged batch over a pool of pages, against each sequence alone."""

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import ingot
from torch_compiling import QUIET

pytestmark = QUIET

PAGE, POOL, SIZE = 16, 400, 32


class Step(torch.nn.Module):
    def forward(self, q, k, v, pages, first, last):
        k, v = (pool[pages].flatten(0, 1).transpose(0, 1)[None] for pool in (k, v))
        keys = torch.arange(pages.shape[0] * PAGE)
        visible = (keys >= first[:, None]) & (keys <= last[:, None])
        return scaled_dot_product_attention(q.transpose(0, 1)[None], k, v, visible, enable_gqa=True)[0].transpose(0, 1)


def batch(sequences):
    """Each is its queries and its keys. The rows of the pools that none of them has are NaN."""
    torch.manual_seed(0)
    free, pools = torch.randperm(POOL).tolist(), torch.full((2, POOL, PAGE, 1, SIZE), torch.nan).half()
    q, pages, first, last, expected = [], [], [], [], []
    for queries, keys in sequences:
        own = [free.pop() for _ in range(-(-keys // PAGE))]
        rows, positions = torch.randn(2, keys, 1, SIZE).half(), torch.arange(keys)
        pools[:, torch.tensor(own)[positions // PAGE], positions % PAGE] = rows
        q.append(torch.randn(queries, 2, SIZE).half())
        first += [len(pages) * PAGE] * queries
        last += (len(pages) * PAGE + positions[-queries:]).tolist()
        pages += own
        operands = (it.float().transpose(0, 1) for it in (q[-1], *rows))
        visible = positions <= positions[-queries:, None]
        expected.append(scaled_dot_product_attention(*operands, visible, enable_gqa=True).transpose(0, 1))
    return [torch.cat(q), *pools.clone(), *map(torch.tensor, (pages, first, last))], torch.cat(expected)


def run(exe, inputs):
    return np.asarray(exe.run({it.name: x.numpy() for it, x in zip(exe.inputs, inputs, strict=True)})[0])


MIXED = [(1, 700), (30, 50), (1, 3), (3, 290), (1, 530), (70, 200), (5, 5), (1, 17)]


@pytest.mark.parametrize("machine", ["cpu", "sim:sm_90a", "sim:gfx942"])
def test_prompts_and_single_tokens_in_one_call(machine):
    tokens, listed = ({0: torch.export.Dim(it, min=1)} for it in ("tokens", "listed"))
    sizes = (tokens, None, None, listed, tokens, tokens)
    exe = ingot.from_torch(torch.export.export(Step(), tuple(batch(MIXED)[0]), dynamic_shapes=sizes)).compile(machine)
    assert sum(it.family == "attention" for it in exe.kernels) == (1 if machine == "cpu" else 2)
    # The last has more single tokens than get a block each.
    for sequences in MIXED, [(1, 900)], [(1, 2)] * 260:
        inputs, expected = batch(sequences)
        np.testing.assert_allclose(run(exe, inputs), expected, atol=3e-3)


@pytest.mark.parametrize("page", [0, 45])
def test_a_page_out_of_range_is_an_error(page):
    """One is a single token's, and the other a prompt's."""
    inputs, _ = batch(MIXED)
    exe = ingot.from_torch(torch.export.export(Step(), tuple(inputs))).compile("sim:sm_90a")
    inputs[3][page] = POOL
    with pytest.raises(ingot.Error, match="out of range"):
        run(exe, inputs)
