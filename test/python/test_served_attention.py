"""Attention as servers spell it, and products with chosen experts. Neither copies a cache or a weight."""

import ml_dtypes
import numpy as np
import pytest

import ingot
from onnx_graphs import assert_matches, onnxruntime_results, parse_model

TARGETS = ["cpu", "sim:sm_90a", "sim:sm_80", "sim:gfx942"]
RANDOM = np.random.default_rng(0)


def real(*dims, dtype=np.float32):
    return RANDOM.standard_normal(dims).astype(dtype)


def families(exe):
    return [kernel.family for kernel in exe.kernels]


def assert_looks_up_in(exe, family, count=1):
    """No other kernel stores what is gathered."""
    assert families(exe).count(family) == count
    assert "contract" not in set(families(exe)) - {family}
    assert all({"gather", "gather_matrices"} & set(kernel.ops) for kernel in exe.kernels if kernel.family == family)


def attend(q, k, v):
    """[tokens, heads, size] over [keys, heads of keys, size], of which each token sees one more than the last."""
    q, k, v = (np.asarray(x, np.float64) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = np.einsum("shd,thd->hst", q, k) / np.sqrt(q.shape[2])
    weights = np.exp(scores) * np.tri(len(q), len(k), len(k) - len(q))
    return np.einsum("hst,thd->shd", weights / weights.sum(2, keepdims=True), v)


def pools(page, dtype, pages=12, width=16):
    return {"k": real(pages, page, 2, 32, dtype=dtype), "v": real(pages, page, 2, width, dtype=dtype)}


def rows_of(pool, pages, length):
    return pool[pages].reshape(-1, *pool.shape[2:])[:length]


BY_TABLE = """
q = @param "q" : half[b, 4, {tokens}, 32]  table = @param "table" : int32[b, most]
last = @param "last" : int32[b, 1, {tokens}, 1]
k = @param "k" : {cache}[pages, {page}, 2, 32]  v = @param "v" : {cache}[pages, {page}, 2, 16]
k1 = gather(k, table)  k2 = reshape{{dims=[b, most * {page}, 2, 32]}}(k1)
k3 = transpose{{permutation=[0, 2, 1, 3]}}(k2)
v1 = gather(v, table)  v2 = reshape{{dims=[b, most * {page}, 2, 16]}}(v1)
v3 = transpose{{permutation=[0, 2, 1, 3]}}(v2)
k4 = convert{{target_type=half_type}}(k3)  v4 = convert{{target_type=half_type}}(v3)
key = iota{{length=most * {page}}}()  wide = convert{{target_type=int64_type}}(last)
keys = multibroadcast{{out_lens=[b, 1, {tokens}, most * {page}]}}(key)
lasts = multibroadcast{{out_lens=[b, 1, {tokens}, most * {page}]}}(wide)
late = greater(keys, lasts)
y = dot_product_attention{{extras=["hidden"]}}(q, k4, v4, late)
"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("page", "tokens", "cache"), [(16, 1, "half"), (7, 19, "half"), ("page", 3, "fp8e4m3fn")])
def test_keys_through_a_table_of_pages(target, page, tokens, cache):
    exe = ingot.parse_text(BY_TABLE.format(page=page, tokens=tokens, cache=cache)).compile(target)
    assert_looks_up_in(exe, "attention")
    assert sum("gather" in kernel.ops for kernel in exe.kernels) == 1
    page = 5 if page == "page" else page
    lengths = np.array([4 * page + 1, tokens + 2])
    data = pools(page, np.float16 if cache == "half" else ml_dtypes.float8_e4m3fn)
    # What no query sees may hold anything, and so may the table.
    data["k"][0] = data["v"][0] = np.nan
    table = np.int32([[9, 3, 11, 1, 5], [4, 2, 7, 0, 99] if tokens == 19 else [4, 0, -77, 99, 0]])
    last = np.int32(lengths[:, None] - tokens + np.arange(tokens)).reshape(2, 1, tokens, 1)
    data |= {"q": real(2, 4, tokens, 32, dtype=np.float16), "table": table, "last": last}
    [y] = exe.run(data)
    for i, length in enumerate(lengths):
        own = table[i, : -(-length // page)]
        expected = attend(data["q"][i].swapaxes(0, 1), *(rows_of(data[name], own, length) for name in "kv"))
        np.testing.assert_allclose(y[i].swapaxes(0, 1), expected, atol=4e-3)
    table[0, 2] = 12
    with pytest.raises(ingot.Error, match=r"an index is out of range for data of \w+\[pages"):
        exe.run(data)


RAGGED = """
q = @param "q" : half[1, 4, {tokens}, 32]  pages = @param "pages" : int64[count]
first = @param "first" : int64[{tokens}, 1]  last = @param "last" : int64[{tokens}, 1]
k = @param "k" : half[12, 16, 2, 32]  v = @param "v" : half[12, 16, 2, 16]
k1 = gather(k, pages)  k2 = reshape{{dims=[1, count * 16, 2, 32]}}(k1)  k3 = transpose{{permutation=[0, 2, 1, 3]}}(k2)
v1 = gather(v, pages)  v2 = reshape{{dims=[1, count * 16, 2, 16]}}(v1)  v3 = transpose{{permutation=[0, 2, 1, 3]}}(v2)
key = iota{{length=count * 16}}()  keys = multibroadcast{{out_lens=[{tokens}, count * 16]}}(key)
firsts = multibroadcast{{out_lens=[{tokens}, count * 16]}}(first)  early = less(keys, firsts)
lasts = multibroadcast{{out_lens=[{tokens}, count * 16]}}(last)
before = less(keys, lasts)  at = equal(keys, lasts)  reached = logical_or(before, at)
y = dot_product_attention{{extras=["hidden", "visible"]}}(q, k3, v3, early, reached)
"""


@pytest.mark.parametrize("target", TARGETS)
def test_prompts_and_single_tokens_in_one_call(target):
    # The new tokens of each sequence, its length, and its pages.
    sequences = [(1, 35, [7, 1, 4]), (70, 70, [2, 11, 3, 9, 5]), (1, 1, [0]), (3, 17, [8, 6])]
    exe = ingot.parse_text(RAGGED.format(tokens="tokens" if target == "cpu" else 75)).compile(target)
    assert_looks_up_in(exe, "attention", 1 if target == "cpu" else 2)
    data, pages, first, last, expected = pools(16, np.float16), [], [], [], []
    q = real(75, 4, 32, dtype=np.float16)
    for new, length, own in sequences:
        for name in "kv":
            data[name][own[-1], (length - 1) % 16 + 1 :] = np.nan
        rows = (rows_of(data[name], own, length) for name in "kv")
        expected.append(attend(q[len(first) : len(first) + new], *rows))
        first += [16 * len(pages)] * new
        last += range(first[-1] + length - new, first[-1] + length)
        pages += own
    data |= {"q": q.swapaxes(0, 1)[None], "pages": np.int64(pages), "first": np.c_[first], "last": np.c_[last]}
    np.testing.assert_allclose(exe.run(data)[0][0].swapaxes(0, 1), np.concatenate(expected), atol=4e-3)


def masked(mask, values="n"):
    inputs = f"float[b,2,s,16] q, float[b,2,16,n] k, float[b,2,{values},8] v, float[{mask}] m, float f"
    steps = "a = MatMul(q, k)  c = Mul(a, f)  d = Add(c, m)  w = Softmax<axis=-1>(d)  y = MatMul(w, v)"
    return parse_model(f"({inputs}) => (y) {{{steps}}}")


def masked_inputs(b, s, n, mask, values=None):
    m = np.where(np.arange(mask[-1]) % 7 > 4, -np.inf, real(*mask)).astype(np.float32)
    scale = np.array(0.25, np.float32)
    return {"q": real(b, 2, s, 16), "k": real(b, 2, 16, n), "v": real(b, 2, values or n, 8), "m": m, "f": scale}


@pytest.mark.parametrize(("target", "mask"), [("sim:sm_90a", "b,1,s,total"), ("cpu", "rows,1,queries,total")])
def test_a_mask_whose_sizes_have_other_names(target, mask):
    model = masked(mask)
    exe = ingot.parse_onnx(model.SerializeToString()).compile(target)
    assert "attention" in families(exe)
    assert "contract" not in families(exe)
    calls = [(2, 3, 40, (2, 1, 3, 40)), (2, 20, 9, (2, 1, 20, 1)), (1, 1, 1, (1, 1, 1, 1))]
    if target == "cpu":
        calls += [(1, 1, 9, (3, 1, 5, 9)), (2, 20, 9, (1, 1, 1, 9))]
    for sizes in calls:
        inputs = masked_inputs(*sizes)
        assert_matches(exe.run(inputs), onnxruntime_results(model, inputs), 5e-6)
    with pytest.raises(ingot.Error):
        exe.run(masked_inputs(2, 3, 1, (2, 1, 3, 5)))


def test_a_mask_that_does_add_keys_is_not_fused():
    model, inputs = masked("b,1,s,total", "total"), masked_inputs(2, 3, 1, (2, 1, 3, 5), 5)
    exe = ingot.parse_onnx(model.SerializeToString()).compile("cpu")
    assert "attention" not in families(exe)
    assert_matches(exe.run(inputs), onnxruntime_results(model, inputs), 5e-6)


EXPERTS = """
x = @param "x" : {type}[{rows}, 48]  w = @param "w" : {type}[6, {matrix}]  chosen = @param "chosen" : int32[{rows}, 2]
y = grouped_dot{{transposed={transposed}, rounded=1}}(x, w, chosen)
"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("transposed", [0, 1])
def test_tokens_share_the_product_with_their_expert(target, transposed):
    dims = (40, 48) if transposed else (48, 40)
    rows = "m" if target == "cpu" or (target, transposed) == ("sim:sm_90a", 1) else 37
    text = EXPERTS.format(type="half", rows=rows, matrix=f"{dims[0]}, {dims[1]}", transposed=transposed)
    exe = ingot.parse_text(text).compile(target)
    assert_looks_up_in(exe, "contract")
    w = real(6, *dims, dtype=np.float16)
    w[2] = np.nan
    for count, experts in [(1, [4]), (0, [0]), (5, [0, 5]), (300, [1, 1, 1, 3]), (37, [-1, 0, 1, 3, 3, 4]), (37, [3])]:
        if rows in ("m", count):
            inputs = {"x": real(count, 48, dtype=np.float16), "w": w}
            inputs["chosen"] = RANDOM.choice(np.int32(experts), (count, 2))
            formula = "mk,mcnk->mcn" if transposed else "mk,mckn->mcn"
            expected = np.einsum(formula, inputs["x"], w[inputs["chosen"]], dtype=np.float32)
            np.testing.assert_allclose(exe.run(inputs)[0], expected, rtol=1e-3, atol=1e-3)
    inputs["chosen"][7, 1] = 6
    with pytest.raises(ingot.Error, match="out of range"):
        exe.run(inputs)
