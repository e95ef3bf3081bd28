"""Products whose tensors have too many elements for 32-bit indices."""

import pytest
import torch

from torch_compiling import QUIET, compiled, fresh  # noqa: F401

pytestmark = [QUIET, pytest.mark.gpu]


@pytest.fixture(autouse=True)
def large_card():
    if torch.cuda.mem_get_info()[0] < 12 << 30:
        pytest.skip("it needs 12 GiB of the card")


def draw(*dims):
    return torch.empty(dims, dtype=torch.half, device="cuda").uniform_(-1, 1)


def test_a_result_of_more_than_two_billion_elements():
    a, b = draw(47000, 64), draw(47000, 64)
    result = compiled(lambda a, b: a @ b.T)[0](a, b)
    for rows in slice(0, 200), slice(-200, None):
        torch.testing.assert_close(result[rows], (a[rows].float() @ b.float().T).half())


def test_experts_of_more_than_two_billion_weights():
    rows, weights = draw(3000, 1024).bfloat16(), draw(40, 56000, 1024).bfloat16()
    ends = torch.arange(1, 41, device="cuda", dtype=torch.int32) * 75
    result = compiled(lambda rows, weights: torch._grouped_mm(rows, weights.mT, ends))[0](rows, weights)
    for expert in 0, 39:
        own = slice(75 * expert, 75 * expert + 75)
        torch.testing.assert_close(
            result[own], (rows[own].float() @ weights[expert].float().T).bfloat16(), atol=1e-3, rtol=2e-2
        )
