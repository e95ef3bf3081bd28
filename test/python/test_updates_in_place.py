"""Scatters and slice assignments that write only their updates."""

import ml_dtypes
import numpy as np
import pytest

import ingot

TARGETS = ["cpu", "sim:sm_90a", "sim:gfx942"]
RANDOM = np.random.default_rng(0)


def whole(*dims, dtype=np.float32):
    """Small whole numbers, whose sums and products are exact."""
    return RANDOM.integers(-2, 3, dims).astype(dtype)


def updates_of(exe):
    return sum(kernel.ops == ["scatter_in_place"] for kernel in exe.kernels)


def check(text, target, calls, updates=1, **options):
    """`new` is tied to `data`. Gives the executable."""
    program = ingot.parse_text(text)
    exe = ingot.load(program.compile(target, tie={"new": "data"}, **options).to_bytes())
    assert updates_of(exe) == updates
    for inputs in calls:
        expected = program.compile("ref").run(inputs)
        results = exe.run(inputs)
        assert np.shares_memory(results["new"], inputs["data"])
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
    return exe


def most_bytes(exe, inputs):
    return max(it.bytes for it in exe.profile(inputs, 1))


ROWS = """
data = @param "data" : {type}[n, 3, 8]  at = @param "at" : int32[m, 1]  rows = @param "rows" : {type}[m, 3, 8]
new = scatternd{{reduction="{reduction}"}}(data, at, rows)
@return(new as "new")
"""


def rows_at(places, dtype=np.float32, length=9):
    at = np.int32(places).reshape(-1, 1)
    return {"data": whole(length, 3, 8, dtype=dtype), "at": at, "rows": whole(len(at), 3, 8, dtype=dtype)}


@pytest.mark.parametrize("target", [*TARGETS, "sim:sm_80"])
def test_the_last_of_equal_indices_wins(target):
    calls = [rows_at(places) for places in ([4], [], [8, 0, -1, 3, 0, 8, -9], RANDOM.integers(0, 9, 70))]
    check(ROWS.format(type="float", reduction="none"), target, calls, guard_memory=True)


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize(
    ("name", "dtype", "reduction"),
    [("float", np.float32, "add"), ("half", np.float16, "mul"), ("int8", np.int8, "max"), ("bool", bool, "min")],
)
def test_equal_indices_combine(target, name, dtype, reduction):
    text = ROWS.format(type=name, reduction=reduction).replace("[m,", "[7,")
    check(text, target, [rows_at([8, 0, -1, 3, 0, 8, -9], dtype)])


def test_a_sum_of_narrow_floats_rounds_once():
    inputs = rows_at([2] * 4, ml_dtypes.bfloat16)
    inputs["data"][:], inputs["rows"][:] = 256, 1
    check(ROWS.format(type="bf16", reduction="add"), "cpu", [inputs])
    assert inputs["data"][2, 0, 0] == 260


def test_an_update_costs_its_own_size():
    exe = ingot.parse_text(ROWS.format(type="float", reduction="none")).compile("cpu", tie={"new": "data"})
    assert most_bytes(exe, rows_at([1, 2])) == most_bytes(exe, rows_at([1, 2], length=900))


@pytest.mark.parametrize("target", TARGETS)
def test_an_index_out_of_range_writes_nothing(target):
    text = ROWS.format(type="float", reduction="none").replace("[m,", "[2,")
    exe = ingot.parse_text(text).compile(target, tie={"new": "data"})
    for bad in (9, -10, 2**31 - 1):
        inputs = rows_at([bad, 5])
        expected = inputs["data"].copy()
        expected[5] = inputs["rows"][1]
        with pytest.raises(ingot.Error, match=r"an index is out of range for data of float\[n, 3, 8\]"):
            exe.run(inputs)
        np.testing.assert_array_equal(inputs["data"], expected)


def test_a_coordinate_out_of_range_does_not_reach_the_next_row():
    text = """data = @param "data" : float[4, 4]  at = @param "at" : int64[1, 2]  x = @param "x" : float[1]
    new = scatternd(data, at, x)  @return(new as "new")"""
    data = np.zeros((4, 4), np.float32)
    with pytest.raises(ingot.Error, match="out of range"):
        ingot.parse_text(text).compile("cpu", tie={"new": "data"}).run(
            {"data": data, "at": np.int64([[1, 4]]), "x": np.float32([1])}
        )
    assert not data.any()


SPELLINGS = {
    "elements": """i = multibroadcast{out_lens=[2, 3, 8]}(at)  twice = add(i, i)  j = min(i, twice)
        new = scatter_elements{axis=1}(data, j, x)""",
    "each element": """k = convert{target_type=int64_type}(x)
        new = scatter_elements{axis=2, reduction="add"}(data, k, x)""",
    "transposed": """t = transpose{permutation=[1, 0, 2]}(data)  u = transpose{permutation=[1, 0, 2]}(x)
        s = scatternd(t, at, u)  new = transpose{permutation=[1, 0, 2]}(s)""",
    "flattened": """t = reshape{dims=[32, 8]}(data)  u = reshape{dims=[3, 16]}(x)
        v = slice{axes=[1], starts=[0], ends=[8]}(u)  s = scatternd(t, at, v)  new = reshape{dims=[2, 16, 8]}(s)""",
    "slice": "new = slice_scatter{axis=1, start=2, step=5}(data, x)",
    "concat": """a = slice{axes=[1], starts=[0], ends=[4]}(data)  b = slice{axes=[1], starts=[7], ends=[16]}(data)
        new = concat{axis=1}(a, x, b)""",
    "one layer": """l = slice{axes=[0], starts=[1], ends=[2]}(data)  r = reshape{dims=[16, 8]}(l)
        y = slice{axes=[0], starts=[0], ends=[1]}(x)  z = reshape{dims=[3, 8]}(y)  s = scatternd(r, at, z)
        back = reshape{dims=[1, 16, 8]}(s)  new = slice_scatter{start=1}(data, back)""",
    "other rows": """l = slice{axes=[1], starts=[0], ends=[3]}(data)  new = slice_scatter{axis=1, start=1}(data, l)""",
    "its own rows": """old = slice{axes=[1], starts=[1], ends=[4]}(data)  y = add(old, x)
        new = slice_scatter{axis=1, start=2}(data, y)""",
}
HEAD = 'data = @param "data" : float[2, 16, 8]  at = @param "at" : int64[3, 1]  x = @param "x" : float[2, 3, 8]\n'


def small():
    return {"data": whole(2, 16, 8), "at": np.int64([[7], [2], [7]]), "x": whole(2, 3, 8)}


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_stays_in_place(target, name):
    exe = check(f'{HEAD}{SPELLINGS[name]}\n@return(new as "new")', target, [small()])
    assert most_bytes(exe, small()) < 2048


UPDATE = "i = multibroadcast{out_lens=[2, 3, 8]}(at)  new = scatter_elements{axis=1}(data, i, x)\n"


@pytest.mark.parametrize("target", TARGETS)
def test_what_reads_the_old_value_runs_first(target):
    text = f"""{HEAD}{UPDATE} old = gather{{axis=1}}(data, at)  now = gather{{axis=1}}(new, at)  y = sub(now, old)
    @return(new as "new", y as "y")"""
    assert most_bytes(check(text, target, [small()]), small()) < 1024


@pytest.mark.parametrize(
    ("rest", "updates"),
    [
        ('y = sub(new, data)  @return(new as "new", y as "y")', 0),
        ('@return(new as "new", data as "old")', 0),
        ('@return(new as "first", new as "new")', 1),
        ('n = neg(x)  other = scatter_elements{axis=1}(data, i, n)  @return(new as "new", other as "other")', 1),
        ('n = neg(x)  last = scatter_elements{axis=1}(new, i, n)  @return(last as "new", new as "between")', 1),
    ],
)
def test_a_value_that_is_still_needed_is_kept(rest, updates):
    check(HEAD + UPDATE + rest, "cpu", [small()], updates)


def test_an_input_that_is_not_tied_or_not_writable_stays_as_it_was():
    program, inputs = ingot.parse_text(f'{HEAD}{UPDATE}@return(new as "new")'), small()
    before = inputs["data"].copy()
    [expected] = program.compile("cpu").run(inputs)
    inputs["data"].flags.writeable = False
    np.testing.assert_array_equal(program.compile("cpu", tie={"new": "data"}).run(inputs)[0], expected)
    np.testing.assert_array_equal(inputs["data"], before)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("without", ["", "fuse", "simplify_views"])
def test_a_value_at_its_last_use(target, without):
    program = ingot.parse_text(
        HEAD + "square = mul(data, data)" + UPDATE.replace("(data", "(square") + "y = reduce_sum{axes=[1]}(new)"
    )
    exe = program.compile(target, passes=[it for it in ingot.get_passes(target) if it.name != without])
    assert updates_of(exe) == 1
    inputs = small()
    np.testing.assert_array_equal(exe.run(inputs)[0], program.compile("ref").run(inputs)[0])


LOOP = """
data = @param "data" : float[n, 8]  x = @param "x" : float[1, 8]  k = @param "k" : int64[]
known = read_sizes{{defines=[trips]}}(k)
body = @module {{
    c = @param "c" : float[n, 8]  r = @param "r" : float[1, 8]
    yes = @module {{
        d = @param "d" : float[n, 8]  s = @param "s" : float[1, 8]
        place = sizes{{values=[i]}}()  at = reshape{{dims=[1, 1]}}(place)
        e = scatternd{{reduction="add"}}(d, at, s)
    }}
    no = @module {{ d = @param "d" : float[n, 8]  s = @param "s" : float[1, 8]  @return(d) }}
    chosen = if{{when=[i % 2]}}(c, r) [yes, no]
    f = get_tuple_elem(chosen)
    {inside}
}}
all = loop{{trips=trips, carried=1, defines=[i]}}(data, x) [body]
new = get_tuple_elem(all)
{outside}
"""


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("@return(f)", '@return(new as "new")'),
        ("g = add(f, c)  @return(g)", '@return(new as "new")'),
        ("@return(f)", 'y = sub(new, data)  @return(new as "new", y as "y", data as "old")'),
        ("@return(f, c)", 'y = get_tuple_elem{index=1}(all)  @return(new as "new", y as "y")'),
    ],
)
def test_inside_a_loop_and_a_branch(target, inside, outside):
    text = LOOP.format(inside=inside, outside=outside)
    calls = [{"data": whole(6, 8), "x": whole(1, 8), "k": np.int64(trips)} for trips in (0, 1, 6)]
    check(text, target, calls)
    program, inputs = ingot.parse_text(text), calls[-1]
    before = inputs["data"].copy()
    np.testing.assert_array_equal(program.compile(target).run(inputs)[0], program.compile("ref").run(inputs)[0])
    np.testing.assert_array_equal(inputs["data"], before)


def test_a_loop_touches_no_other_page_of_a_tied_input():
    import mmap
    import resource

    exe = ingot.parse_text(LOOP.format(inside="@return(f)", outside='@return(new as "new")'))
    exe = exe.compile("cpu", tie={"new": "data"})
    assert exe.slow_paths == []
    inputs = {"x": np.ones((1, 8), np.float32), "k": np.int64(50)}
    exe.run(inputs | {"data": whole(50, 8)})
    data = np.frombuffer(mmap.mmap(-1, 1 << 27), np.float32).reshape(-1, 8)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    exe.run(inputs | {"data": data})
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < data.nbytes // mmap.PAGESIZE // 32
    assert data[:52, 0].tolist() == [0, 1] * 25 + [0, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_a_later_stage_reads_the_old_value_through_another_input(target):
    exe = ingot.parse_text("""
        data = @param "data" : float[16]
        same = @param "same" : float[16]
        at = @param "at" : int64[1, 1]
        value = @param "value" : float[1]
        new = scatternd(data, at, value)
        most = reduce_max{axes=[0]}(new)
        count = convert{target_type=int64_type}(most)
        known = read_sizes{defines=[n]}(count)
        places = iota{length=n}()
        old = gather{axis=0}(same, places)
        @return(new as "new", old as "old")
    """).compile(target, tie={"new": "data"})
    data = np.zeros(16, np.float32)
    results = exe.run({"data": data, "same": data, "at": np.int64([[1]]), "value": np.float32([3])})
    assert results["old"].tolist() == [0, 0, 0]
    assert data[1] == 3


ONE_ROW = """
data = @param "data" : float[2, 3, 5, 8]  at = @param "at" : int32[{rows}, 1]  x = @param "x" : float[{rows}, 2, 3, 8]
rows = mul(x, x)
turned = transpose{{permutation=[2, 0, 1, 3]}}(data)
written = scatternd{{reduction="{reduction}"}}(turned, at, rows)
new = transpose{{permutation=[1, 2, 0, 3]}}(written)
{more}
@return(new as "new"{outputs})
"""


def one_row(rows=1, reduction="none", more="", outputs=""):
    return ONE_ROW.format(rows=rows, reduction=reduction, more=more, outputs=outputs)


def row_at(*places):
    return {"data": whole(2, 3, 5, 8), "at": np.int32(places).reshape(-1, 1), "x": whole(len(places), 2, 3, 8)}


@pytest.mark.parametrize("target", TARGETS)
def test_the_kernel_that_computes_a_single_row_stores_it(target):
    exe = check(one_row(), target, [row_at(0), row_at(4), row_at(-2)], updates=0)
    assert {"mul", "stored_rows"} <= set(exe.kernels[-1].ops)
    for place in (5, -6):
        inputs = row_at(place)
        before = inputs["data"].copy()
        with pytest.raises(ingot.Error, match="out of range"):
            exe.run(inputs)
        np.testing.assert_array_equal(inputs["data"], before)


@pytest.mark.parametrize("target", TARGETS)
def test_a_single_row_is_stored_so_with_an_index_for_its_only_sequence_too(target):
    text = """
    data = @param "data" : float[1, 3, 5, 8]  at = @param "at" : int64[1, 2]  x = @param "x" : float[1, 3, 8]
    rows = mul(x, x)
    turned = transpose{permutation=[0, 2, 1, 3]}(data)
    written = scatternd(turned, at, rows)
    new = transpose{permutation=[0, 2, 1, 3]}(written)
    @return(new as "new")
    """

    def at(*place):
        return {"data": whole(1, 3, 5, 8), "at": np.int64([place]), "x": whole(1, 3, 8)}

    exe = check(text, target, [at(0, 4), at(-1, -2)], updates=0)
    for inputs in at(1, 0), at(-2, 0), at(0, 5):
        before = inputs["data"].copy()
        with pytest.raises(ingot.Error, match="out of range"):
            exe.run(inputs)
        np.testing.assert_array_equal(inputs["data"], before)


def test_other_writes_of_rows_stay_scatters():
    check(one_row(rows=2), "cpu", [row_at(1, 3)])
    check(one_row(reduction="add"), "cpu", [row_at(1)])
    check(one_row(more="old = reduce_sum{axes=[2]}(data)", outputs=", old"), "cpu", [row_at(1)])
    # A cache that may be empty has no row at all.
    check(one_row().replace("3, 5, 8", "3, n, 8"), "cpu", [row_at(1)])
