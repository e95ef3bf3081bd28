"""What a server writes in PyTorch: updates of its caches, attention over them, and experts."""

import pytest
import torch
from torch.nn import functional

import ingot
from torch_compiling import QUIET, compiled, device, fresh  # noqa: F401 (fixtures)

pytestmark = QUIET


def write(caches, at, rows, start):
    """Each cache is [2, 3, length, 4], and `rows` are [2, 3, 2, 4]."""
    a, b, c, d, e, f = caches
    before = a[:, :, at]
    a.index_copy_(2, at, rows)
    b[1][:, at] = rows[0]
    b[0].index_add_(1, at, b[1][:, :2])
    c.scatter_(2, at[:, None].expand(2, 3, 2, 4), rows)
    d[:, :, start : start + 2] = rows
    e[1, :, 1:4:2] += rows[1]
    f[torch.arange(2, device=at.device), :, at] = rows[:, :, 0]
    return a[:, :, at] - before


def test_a_write_to_an_input_costs_its_own_size(device):  # noqa: F811
    fast, built = compiled(write, dynamic=True)
    caches = [torch.randn(2, 3, 500, 4, device=device) for _ in range(5)]
    caches.append(torch.randn(2, 500, 3, 4, device=device).transpose(1, 2))
    expected = [it.clone() for it in caches]
    for places in ([499, 7], [5, 9]):
        arguments = torch.tensor(places, device=device), torch.randn(2, 3, 2, 4, device=device), 11
        versions = [it._version for it in caches]
        torch.testing.assert_close(fast(caches, *arguments), write(expected, *arguments))
        torch.testing.assert_close(caches, expected)
        assert all(it._version > before for it, before in zip(caches, versions, strict=True))
    [exe] = built
    assert (len(exe.ties), exe.slow_paths) == (6, [])
    assert sum(it.ops == ["scatter_in_place"] for it in exe.kernels) == 7


def put(pool, at, rows):
    pool.index_copy_(0, at, rows)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_a_bad_slot_is_an_error_and_writes_nothing(target):
    fast, _ = compiled(put, target=target)
    pool = torch.zeros(8, 4)
    with pytest.raises(ingot.Error, match="out of range"):
        fast(pool, torch.tensor([8, 2]), torch.ones(2, 4))
    assert pool.sum(1).tolist() == [0, 0, 4, 0, 0, 0, 0, 0]


def test_an_input_with_gaps_is_copied():
    fast, built = compiled(put)
    actual, expected = torch.randn(8, 8).expand(2, 8, 8).clone()
    for function, pool in ((fast, actual), (put, expected)):
        function(pool[:, ::2], torch.tensor([0, 2]), torch.ones(2, 4))
    torch.testing.assert_close(actual, expected)
    assert not built[0].ties


def test_a_frozen_weight_that_another_graph_updates():
    layer, x = torch.nn.Linear(4, 8), torch.randn(3, 4)
    frozen, _ = compiled(layer, freeze=True)
    frozen(x)
    compiled(put)[0](layer.weight, torch.tensor([1, 2]), torch.ones(2, 4))
    torch.testing.assert_close(frozen(x), layer(x))


def test_values_with_another_head_size_than_the_keys():
    def attend(q, k, v, mask):
        return functional.scaled_dot_product_attention(q, k, v, mask)

    fast, built = compiled(attend)
    mask = torch.rand(20, 20) < 0.5
    mask[3] = False
    inputs = [torch.randn(2, 2, 20, size).bfloat16() for size in (48, 48, 32)]
    inputs[0][0, 0, 5, 0] = torch.nan
    torch.testing.assert_close(fast(*inputs, mask), attend(*inputs, mask), equal_nan=True)
    families = [it.family for it in built[0].kernels]
    assert "attention" in families
    assert "contract" not in families


def test_a_row_condition_of_another_kind_stays_apart():
    def attend(q, k, v, bias):
        scores = q @ k.mT + bias
        return torch.where((scores == -torch.inf).any(-1, keepdim=True), 0, scores.softmax(-1)) @ v

    inputs = [*torch.randn(3, 6, 8), torch.full((6, 6), -torch.inf).triu(3)]
    torch.testing.assert_close(compiled(attend)[0](*inputs), attend(*inputs))


def test_grouped_mm_is_one_product():
    def experts(x, weights, ends):
        return torch._grouped_mm(x, weights.mT, offs=ends)

    fast, built = compiled(experts)
    inputs = torch.randn(40, 16).bfloat16(), torch.randn(4, 24, 16).bfloat16(), torch.tensor([3, 3, 31, 40]).int()
    torch.testing.assert_close(fast(*inputs), experts(*inputs))
    assert [it.family for it in built[0].kernels].count("contract") == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_the_experts_of_transformers_in_other_types(device, dtype):  # noqa: F811
    pytest.importorskip("transformers.integrations.moe")
    experts = torch.ops.transformers.grouped_mm_fallback
    rows, weights = torch.randn(40, 16, device=device, dtype=dtype), torch.randn(4, 16, 24, device=device, dtype=dtype)
    rows[37:] = torch.inf
    inputs = rows, weights, torch.tensor([3, 3, 31, 37], device=device).int()
    torch.testing.assert_close(compiled(lambda *it: experts(*it))[0](*inputs), experts(*inputs))


def test_a_copy_that_is_traced_as_a_view_has_the_old_value(device):  # noqa: F811
    def step(cache, at):
        old = torch.native_dropout(cache, 0.5, False)[0]
        cache[at] = 1
        return old

    cache = torch.zeros(16, device=device)
    assert compiled(step)[0](cache, torch.tensor([1], device=device)).sum() == 0
    assert cache.sum() == 1


@pytest.mark.filterwarnings("ignore:Ingot leaves")
def test_a_cache_in_the_gaps_of_another_input(device):  # noqa: F811
    def step(cache, other, at):
        cache[:, at] = 5
        return other + 1

    fast, _ = compiled(step, strict=False)
    at, x = torch.tensor([1], device=device), torch.zeros(3, 8, device=device)
    fast(x.clone()[1:2, :4], x.clone()[:, 4:], at)
    assert fast(x[1:2, :4], x[:, 4:], at).sum() == 12
    assert x.sum() == x[1, 1] == 5


def test_a_tensor_of_static_address_may_change_its_sizes_and_strides(device):  # noqa: F811
    weight, x = torch.randn(4, 4, device=device), torch.randn(3, 4, device=device)
    torch._dynamo.mark_static_address(weight, guard=True)
    fast, _ = compiled(lambda x: x @ weight)
    fast(x)
    weight.data = torch.randn(4, 4, device=device).t()
    torch.testing.assert_close(fast(x), x @ weight)
    weight.data = torch.randn(4, 2, device=device)
    with pytest.raises(ingot.Error, match=r"\[4, 2\]"):
        fast(x)


def eager_attention(q, k, v, mask):
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~mask, -torch.inf).softmax(-1) @ v


@pytest.mark.parametrize("attend", [eager_attention, torch.nn.functional.scaled_dot_product_attention])
def test_attention_is_fused_when_all_sizes_are_dynamic(attend, device):  # noqa: F811
    fast, built = compiled(lambda *it: attend(*it), dynamic=True)
    for queries, keys, head in (5, 9, 16), (7, 12, 16), (7, 12, 24):
        x = [torch.randn(2, 3, tokens, head, device=device) for tokens in (queries, keys, keys)]
        x.append(torch.ones(queries, keys, dtype=torch.bool, device=device).tril(2))
        torch.testing.assert_close(fast(*x), attend(*x))
        assert len(built) == (1 if head == 16 else 2)
        assert [it.family for it in built[-1].kernels].count("attention") == 1


def test_a_head_that_is_marked_as_dynamic_stays_so():
    x = [*(torch.randn(2, 3, 5, 16) for _ in "qkv"), torch.ones(5, 5, dtype=torch.bool)]
    for it in x[:3]:
        torch._dynamo.mark_dynamic(it, 3)
    fast, built = compiled(eager_attention)
    torch.testing.assert_close(fast(*x), eager_attention(*x))
    assert "symbolic" in built[0].slow_paths[0].reason
