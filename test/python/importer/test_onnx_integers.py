"""Integer arithmetic is exact and wraps, on sizes as on data. NumPy is the oracle, as ONNX Runtime takes doubles."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ingot
from api_models import serialize
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, parse_model, tensor_info

INT32, INT64 = np.int32, np.int64


def compiled(model, target, **options):
    return ingot.parse_onnx(model.SerializeToString(), **options).compile(target)


def zeros(**lengths):
    return {name: np.zeros(length, np.float32) for name, length in lengths.items()}


def uses_of_a_product(dtype, factor):
    """Each op that needs the value of `p`, which is a size times `factor`, and not just its low bits."""
    return parse_model(f"""(float[n] x) => (p, remainder, quotient, negative, least, magnitude, wide, narrow, real)
        <{dtype.__name__}[1] factor = {{{factor}}}, {dtype.__name__}[1] k = {{1000}}> {{
        s = Shape(x)  n = Cast<to={helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}>(s)  p = Mul(n, factor)
        remainder = Mod(p, k)  quotient = Div(p, k)  negative = Less(p, k)  least = Min(p, k)  magnitude = Abs(p)
        wide = Cast<to=7>(p)  low = Cast<to=6>(p)  narrow = Cast<to=7>(low)  real = Cast<to=11>(p) }}""")


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [(INT32, 1103515245), (INT32, 10000), (INT32, 250), (INT64, 6364136223846793005), (INT64, 1000000007)],
)
@pytest.mark.parametrize("bound", [{}, {"n": (0, 10**7)}])
def test_arithmetic_on_sizes_wraps(target, dtype, factor, bound):
    exe = compiled(uses_of_a_product(dtype, factor), target, dim_params=bound)
    for n in [0, 1, 2, 3, 4, 300_000, 10**7]:
        p = np.array([n], dtype) * dtype(factor)
        quotient = (p - np.fmod(p, 1000)) // 1000
        casts = [p.astype(INT64), p.astype(INT32).astype(INT64), p.astype(float)]
        assert_matches(exe.run(zeros(x=n)), [p, p % 1000, quotient, p < 1000, np.minimum(p, 1000), abs(p), *casts])


def test_a_power_of_a_size_wraps(target):
    exe = compiled(
        parse_model("""(float[n] x) => (d, y) <int64[1] zero = {0}> {
            a = Shape(x)  b = Mul(a, a)  d = Mul(b, b)  y = Less(d, zero) }"""),
        target,
    )
    for n in [3, 60_000, 100_000]:
        power = np.array([n]) ** 4
        assert_matches(exe.run(zeros(x=n)), [power, power < 0])


def test_a_float_rounds_a_size_as_it_does_data(target):
    exe = compiled(parse_model("(float[n, 0] x) => (y) { s = Shape(x)  f = Cast<to=1>(s)  y = Cast<to=7>(f) }"), target)
    assert exe.run(zeros(x=(2**24 + 1, 0)))[0].tolist() == [2**24, 0]


def test_a_size_of_zero_divides_as_data_does(target):
    exe = compiled(parse_model("(float[n] x) => (y) { s = Shape(x)  y = Div(s, s) }"), target)
    assert [exe.run(zeros(x=n))[0].item() for n in (0, 3)] == [0, 1]


@pytest.mark.parametrize(
    ("to", "factor"), [(6, "int32 factor = {1103515245}"), (7, "int64 factor = {6364136223846793005}")]
)
def test_a_hash_of_a_size_gives_a_size(target, to, factor):
    model = parse_model(f"""(float[n] x) => (y) <{factor}, {factor[:5]} k = {{100}}> {{
        s = Shape(x)  n = Cast<to={to}>(s)  p = Mul(n, factor)  r = Mod(p, k)  d = Cast<to=7>(r)
        y = ConstantOfShape(d) }}""")
    exe = compiled(model, target)
    for n in range(5):
        assert_matches(exe.run(zeros(x=n)), onnxruntime_results(model, zeros(x=n)))


@pytest.mark.parametrize("factor", [1103515245, 10000])
def test_a_branch_sees_the_wrapped_size(target, factor):
    model = parse_model(f"""(float[n] x) => (y) <int32[1] factor = {{{factor}}}, int32[1] zero = {{0}}> {{
        s = Shape(x)  n = Cast<to=6>(s)  p = Mul(n, factor)  c = Less(p, zero)
        y = If<then_branch = t() => (int64[1] a) {{ a = Cast<to=7>(p) }},
               else_branch = e() => (int64[1] b) {{ b = Identity(s) }}>(c) }}""")
    exe = compiled(model, target)
    for n in [0, 1, 2, 3, 300_000]:
        assert_matches(exe.run(zeros(x=n)), onnxruntime_results(model, zeros(x=n)))


def test_shapes_in_int32_stay_plain_expressions():
    model = parse_model("""(float[b, s, 6] x) => (y)
        <int64[1] zero = {0}, int64[1] two = {2}, int32[2] heads = {2, 3}> {
        dims = Shape(x)  short = Cast<to=6>(dims)  front = Slice(short, zero, two)  all = Concat<axis=0>(front, heads)
        wanted = Cast<to=7>(all)  y = Reshape(x, wanted) }""")
    program = ingot.parse_onnx(model.SerializeToString())
    assert "checked" not in str(program)
    assert program.compile("ref").outputs[0].dims == ("b", "s", 2, 3)


def test_a_count_that_overflows_refuses_the_call(target):
    model = parse_model("""(float[m] a, float[n] b) => (y) <int32 k = {65536}> {
        s = Shape(a)  t = Shape(b)  u = Cast<to=6>(s)  v = Cast<to=6>(t)  p = Mul(u, v)  q = Div(p, k)
        d = Cast<to=7>(q)  y = ConstantOfShape(d) }""")
    exe = compiled(model, target)
    assert exe.run(zeros(a=65536, b=3))[0].shape == (3,)
    with pytest.raises(ingot.Error, match="overflows its integer type"):
        exe.run(zeros(a=65536, b=65537))


def run_node(target, op, constants=None, attributes=None, **inputs):
    infos = [tensor_info(name, x.shape, x.dtype) for name, x in inputs.items()]
    nodes = [node(op, " ".join([*inputs, *(constants or {})]), "y", **(attributes or {}))]
    return compiled(make_model(nodes, infos, ["y"], constants), target).run(inputs)


@pytest.mark.parametrize("exponent_type", [INT64, INT32, np.uint8, np.float32])
@pytest.mark.parametrize("base_type", [INT64, INT32])
def test_integer_powers_are_exact_and_wrap(target, base_type, exponent_type):
    base = np.array([3, 94906267, -3, 7, 2, 0, -1, 5], base_type)
    exponent = np.array([39, 2, 39, 200, 64, 0, 255, 1])
    expected = [base ** exponent.astype(base_type)]
    assert_matches(run_node(target, "Pow", a=base, b=exponent.astype(exponent_type)), expected)
    assert_matches(run_node(target, "Pow", {"b": exponent.astype(exponent_type)}, a=base), expected)


def test_other_powers_of_integers_truncate(target):
    base = np.array([1, -1, -1, 2, 9, 10])
    negative = np.array([-5, -3, -4, -1, -2, -(2**63)])
    assert_matches(run_node(target, "Pow", a=base, b=negative), [np.array([1, -1, 1, 0, 0, 0])])
    assert_matches(run_node(target, "Pow", a=base[3:], b=np.float32([0.5, 0.51, 1.5])), [np.array([1, 3, 31])])


def test_a_long_odd_exponent_keeps_a_sign(target):
    base, exponent = np.float32([-1, -1]), np.array([2**24 + 1, 2**24 + 2])
    assert_matches(run_node(target, "Pow", a=base, b=exponent), [np.float32([-1, 1])])


def test_shrink_keeps_every_bit_of_an_int64(target):
    x = np.array([2**60 + 5, -(2**60) - 5, 1])
    expected = [np.array([2**60 + 3, -(2**60) - 3, 0])]
    assert_matches(run_node(target, "Shrink", attributes={"bias": 2.0, "lambd": 1.5}, x=x), expected)


@pytest.mark.parametrize("op", ["Sqrt", "Softplus", "Not"])
def test_an_op_that_takes_no_integers_refuses_them(op):
    model = serialize([helper.make_node(op, ["x"], ["y"], name="wrong")], [("x", TensorProto.INT32, [2])], ["y"], [])
    with pytest.raises(ingot.Error, match="node 'wrong'"):
        ingot.parse_onnx(model)
