"""Outputs that are written into the buffers of inputs."""

import itertools

import numpy as np
import pytest

import ingot

TARGETS = ["ref", "cpu", "sim:sm_90a", "sim:gfx942"]
RANDOM = np.random.default_rng(0)

GROWING = """
x = @param "x" : float[batch, 2, seq, 8]
past_k = @param "past.0.key" : float[batch, 2, past, 8]
past_v = @param "past.0.value" : float[batch, 2, past, 8]
k = exp(x)
all_k = concat{axis=2}(past_k, k)
all_v = concat{axis=2}(past_v, x)
turned = transpose{permutation=[0, 1, 3, 2]}(all_k)
scores = dot(x, turned)
weights = softmax{axis=3}(scores)
y = dot(weights, all_v)
@return(y as "y", all_k as "present.0.key", all_v as "present.0.value")
"""
TIE = {"present.*": "past.*"}

FIXED = """
rows = @param "rows" : float[batch, 2, seq, 8]
starts = @param "starts" : int32[batch]
cache = @param "cache" : float[batch, 2, 6, 8]
negated = neg(rows)
updated = write_rows{axis=2}(cache, negated, starts)
sums = reduce_sum{axes=[2]}(updated)
@return(updated as "updated", sums as "sums")
"""


def floats(*dims):
    return RANDOM.standard_normal(dims).astype(np.float32)


def address(array):
    return array.ctypes.data


def close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5, rtol=1e-5)


def decode(exe, keys, values, lengths, to_host=np.asarray):
    """Feeds each call's caches to the next, and compares with a program that ties nothing. Gives each call's keys."""
    plain = ingot.parse_text(GROWING).compile("ref")
    history = []
    for length in lengths:
        x = floats(keys.shape[0], 2, length, 8)
        expected = plain.run({"x": x, "past.0.key": to_host(keys).copy(), "past.0.value": to_host(values).copy()})
        y, keys, values = exe.run({"x": x, "past.0.key": keys, "past.0.value": values})
        close([to_host(it) for it in (y, keys, values)], expected)
        history.append(keys)
    return history


@pytest.mark.parametrize("target", TARGETS)
def test_a_growing_cache_stays_in_the_callers_buffer(target):
    exe = ingot.parse_text(GROWING).compile(target, tie=TIE)
    exe = exe if target == "ref" else ingot.load(exe.to_bytes())
    assert exe.ties == {"present.0.key": "past.0.key", "present.0.value": "past.0.value"}
    keys, values = np.full((2, 2, 2, 12, 8), np.nan, np.float32)
    history = decode(exe, keys[:, :, :0], values[:, :, :0], [5, 1, 1, 3])
    assert {address(it) for it in history} == {address(keys)}
    assert np.isnan(keys[:, :, 10:]).all()


@pytest.mark.parametrize("target", TARGETS)
def test_a_cache_with_no_room_moves_seldom(target):
    exe = ingot.parse_text(GROWING).compile(target, tie=TIE)
    history = decode(exe, floats(1, 2, 3, 8), floats(1, 2, 3, 8), [1, 1, 58, 1, 1, 1])
    assert [address(a) == address(b) for a, b in itertools.pairwise(history)] == [
        True,
        True,
        True,
        False,
        True,
    ]


def test_appending_touches_only_the_new_rows():
    exe = ingot.parse_text(GROWING).compile("cpu", tie=TIE)

    def bytes_of_appending(past):
        inputs = {"x": floats(1, 2, 1, 8), "past.0.key": floats(1, 2, past, 8), "past.0.value": floats(1, 2, past, 8)}
        return [it.bytes for it in exe.profile(inputs, 1) if it.kernel.family == "map"]

    assert bytes_of_appending(3) == bytes_of_appending(300) != []


@pytest.mark.parametrize("target", TARGETS)
def test_caches_of_unequal_room_and_odd_strides(target):
    exe = ingot.parse_text(GROWING).compile(target, tie=TIE)
    decode(exe, floats(2, 2, 9, 8)[:, :, :2], floats(2, 2, 20, 8)[:, :, :2], [1, 2])
    decode(exe, floats(2, 8, 2, 2).transpose(0, 2, 3, 1), np.broadcast_to(np.float32(1), (2, 2, 2, 8)), [1, 2])


def test_a_view_that_starts_inside_its_buffer_does_not_grow_past_its_end():
    exe = ingot.parse_text(GROWING).compile("cpu", tie=TIE)
    keys, values = floats(1, 2, 8, 8), floats(1, 2, 8, 8)
    before = keys.copy()
    decode(exe, keys[:, :, 4:], values[:, :, 4:], [2])
    np.testing.assert_array_equal(keys, before)


def appender(target="cpu"):
    text = """row = @param "row" : float[batch, 1, 4]  past = @param "past" : float[batch, length, 4]
    present = concat{axis=1}(past, row)  @return(present as "present")"""
    exe = ingot.parse_text(text).compile(target, tie={"present": "past"})
    return lambda past, value: exe.run({"row": np.full((len(past), 1, 4), value, np.float32), "past": past})[0]


@pytest.mark.parametrize("target", ["ref", "cpu"])
@pytest.mark.parametrize(
    "index",
    [np.s_[:, 0], np.s_[0, :, 1:], np.s_[0, :, :2], np.s_[0, :1], np.s_[:1, 0, :3], np.s_[:, 0, :0], np.s_[:, 1, :0]],
)
def test_a_cache_in_a_shared_array_leaves_its_neighbours_alone(target, index):
    append, shared = appender(target), floats(2, 2, 3, 4)
    before = shared.copy()
    cache = shared[index]
    expected = np.concatenate([cache, np.ones((len(cache), 5, 4))], axis=1)
    for _ in range(5):
        cache = append(cache, 1)
    np.testing.assert_array_equal(cache, expected)
    np.testing.assert_array_equal(shared, before)


def test_an_empty_start_takes_its_own_part_of_an_array_and_no_more():
    append, shared = appender(), np.zeros((3, 1, 2, 4), np.float32)
    cache, stayed = shared[1, :, :0], []
    for value in 1, 2, 3:
        cache = append(cache, value)
        stayed.append(np.shares_memory(cache, shared))
    assert stayed == [True, True, False]
    assert (cache[0, :, 0].tolist(), shared[:, 0, :, 0].tolist()) == ([1, 2, 3], [[0, 0], [1, 2], [0, 0]])


def test_one_cache_can_be_continued_in_two_ways():
    append, buffer = appender(), np.empty((2, 9, 4), np.float32)
    prefix = append(buffer[:, :0], 1)
    first, second, afresh = append(prefix, 2), append(prefix, 3), append(buffer[:, :0], 4)
    assert [it[1, :, 0].tolist() for it in (first, second, afresh)] == [[1, 2], [1, 3], [4]]
    assert address(first) == address(buffer)


def test_a_cache_that_is_cut_back_or_begun_again_stays_in_place():
    append, buffer = appender(), np.empty((2, 9, 4), np.float32)
    cache = append(append(buffer[:, :0], 1), 2)[:, :1]
    cache = append(cache, 3)
    assert (address(cache), cache[1, :, 0].tolist()) == (address(buffer), [1, 3])
    cache = buffer[:, :0]
    assert address(append(cache, 4)) == address(buffer)


def test_the_same_holds_for_tensors_of_pytorch():
    import torch

    append, shared = appender(), torch.zeros(2, 2, 3, 4)
    append(shared[:, 0], 1)
    append(append(shared[:, 0, :0], 1), 1)
    assert not shared.any()
    cache = append(append(shared[1, :, :0], 1), 2)
    assert cache.data_ptr() == shared[1].data_ptr()
    assert shared[:, 1, :, 0].tolist() == [[0, 0, 0], [1, 2, 0]]


@pytest.mark.parametrize("target", TARGETS)
def test_a_given_output_may_lie_elsewhere(target):
    exe = ingot.parse_text(GROWING).compile(target, tie=TIE)
    inputs = {"x": floats(2, 2, 1, 8), "past.0.key": floats(2, 2, 3, 8), "past.0.value": floats(2, 2, 3, 8)}
    expected = ingot.parse_text(GROWING).compile("ref").run(inputs)
    outputs = {"present.0.key": floats(2, 2, 9, 8)[:, :, :4], "present.0.value": floats(2, 2, 4, 8)}
    close(exe.run(inputs, outputs), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_fixed_cache_gets_only_its_new_rows(target):
    exe = ingot.parse_text(FIXED).compile(target, tie={"updated": "cache"})
    untied = ingot.parse_text(FIXED).compile(target)
    cache = floats(2, 2, 6, 8)
    for length, starts in [(1, [5, 0]), (3, [1, 3]), (0, [6, 0]), (6, [0, 0])]:
        inputs = {"rows": floats(2, 2, length, 8), "starts": np.int32(starts), "cache": cache}
        expected = cache.copy()
        for batch, start in enumerate(starts):
            expected[batch, :, start : start + length] = -inputs["rows"][batch]
        close(untied.run(inputs), [expected, expected.sum(2, keepdims=True)])
        results = exe.run(inputs)
        assert results[0] is cache
        close(results, [expected, expected.sum(2, keepdims=True)])

    for starts in ([5, 5], [-1, -1]):
        for each in (exe, untied):
            with pytest.raises(ingot.Error, match="out of range"):
                each.run({"rows": floats(2, 2, 2, 8), "starts": np.int32(starts), "cache": cache})
    np.testing.assert_array_equal(cache, expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "text",
    [
        't = transpose{permutation=[1, 0]}(a)\n@return(t as "a2", b as "b2")',
        '@return(b as "a2", a as "b2")',
        's = dot(a, b)\nt = dot(s, s)\nu = add(a, t)\n@return(t as "a2", u as "b2")',
        's = dot(a, b)\nt = dot(s, s)\n@return(t as "a2", s as "b2")',
        "c = slice{axes=[1], starts=[1], ends=[24]}(a)\nd = slice{axes=[1], starts=[0], ends=[1]}(b)\n"
        'e = concat{axis=1}(c, d)\n@return(e as "a2", e as "b2")',
    ],
)
def test_an_input_that_is_still_needed_is_not_overwritten(target, text):
    program = ingot.parse_text(f'a = @param "a" : float[24, 24]\nb = @param "b" : float[24, 24]\n{text}')
    inputs = {"a": floats(24, 24) / 5, "b": floats(24, 24) / 5}
    expected = program.compile("ref").run(inputs)
    program.compile(target, tie={"*2": "*"}).run(inputs)
    close(inputs.values(), expected)


@pytest.mark.parametrize("target", ["ref", "cpu"])
def test_a_tie_across_control_flow(target):
    text = """
    x = @param "x" : float[2, n]
    flag = @param "flag" : bool[]
    twice = @module { p = @param "p" : float[2, n]  q = concat{axis=1}(p, p) }
    once = @module { p = @param "p" : float[2, n]  q = neg(p) }
    both = if{defines=[m]}(flag, x) [twice, once]
    y = get_tuple_elem{index=0}(both)
    @return(y as "y")
    """
    exe = ingot.parse_text(text).compile(target, tie={"y": "x"})
    buffer = floats(2, 8)
    before = buffer.copy()
    [doubled] = exe.run({"x": buffer[:, :3], "flag": np.array(True)})
    np.testing.assert_array_equal(buffer, before)
    [y] = exe.run({"x": doubled, "flag": np.array(False)})
    assert address(y) == address(doubled)
    np.testing.assert_array_equal(y, -np.tile(before[:, :3], 2))


@pytest.mark.gpu
def test_a_growing_cache_on_the_gpu():
    exe = ingot.parse_text(GROWING).compile("gpu", tie=TIE)
    keys, values = (ingot.empty([2, 2, 12, 8], "float32", "gpu") for _ in range(2))
    history = decode(exe, keys[:, :, :0], values[:, :, :0], [5, 1, 1, 3, 4, 1], ingot.Tensor.numpy)
    np.testing.assert_array_equal(keys[:, :, :10].numpy(), history[3].numpy())


@pytest.mark.parametrize(
    ("tie", "pattern"),
    [
        ({"nothing*": "past*"}, "no output 'nothing\\*'"),
        ({"present.*": "old.*"}, "no input 'old.0.key'"),
        ({"present.*": "x"}, "same number of"),
        ({"present.0.key": "x", "y": "x"}, "more than one output"),
    ],
)
def test_a_bad_tie_is_refused(tie, pattern):
    with pytest.raises(ingot.Error, match=pattern):
        ingot.parse_text(GROWING).compile("cpu", tie=tie)
