"""`torch.compile(backend="ingot")` against eager PyTorch."""

import math
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch._dynamo.exc import BackendCompilerFailed

import ingot
import ingot.torch_backend
import torch_compiling
from torch_compiling import compiled

pytestmark = torch_compiling.QUIET
fresh, device = torch_compiling.fresh, torch_compiling.device


def seeded(model, device):
    """Biases and means start as 0 and scales as 1, which would hide a mistake in them."""
    for tensor in model.state_dict().values():
        if tensor.dim() == 1 and tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)
    return model.eval().to(device)


def tokens(batch, length, device):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length // 2 :] = 0
    return {"input_ids": torch.randint(0, 100, (batch, length)).to(device), "attention_mask": mask.to(device)}


TINY = {"vocab_size": 100, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 1}


def bert(**config):
    return transformers.BertModel(transformers.BertConfig(**config))


def llama(**config):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_key_value_heads=2, **config))


def resnet(**config):
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=10, **config))


@pytest.mark.parametrize("config", [TINY, pytest.param({}, marks=pytest.mark.slow)], ids=["tiny", "base"])
def test_bert_compiles_once_for_all_sizes(device, config):
    model = seeded(bert(**config), device)
    fast, built = compiled(model, dynamic=True)
    for batch, length in [(3, 7), (2, 33), (5, 2)]:
        inputs = tokens(batch, length, device)
        torch.testing.assert_close(fast(**inputs).to_tuple(), model(**inputs).to_tuple(), atol=1e-4, rtol=1e-4)
    assert len(built) == 1


@pytest.mark.parametrize(
    "config",
    [{"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]}, pytest.param({}, marks=pytest.mark.slow)],
    ids=["tiny", "50"],
)
def test_resnet_compiles_once_for_all_batches(device, config):
    model = seeded(resnet(**config), device)
    fast, built = compiled(model)
    for batch in (2, 5):
        x = torch.randn(batch, 3, 40, 36, device=device)
        torch._dynamo.mark_dynamic(x, 0)
        expected = model(x).logits
        torch.testing.assert_close(fast(x).logits, expected, atol=1e-5 * expected.abs().max().item(), rtol=1e-4)
    assert len(built) == 1


def test_llama_compiles_once_for_all_prompts_and_once_for_all_steps(device):
    model = seeded(llama(**TINY, initializer_range=0.2), device)
    fast, built = compiled(model, dynamic=True)
    for batch, length in [(3, 7), (5, 19)]:
        inputs = tokens(batch, length, device)
        actual, expected = fast(**inputs), model(**inputs)
        torch.testing.assert_close(actual.logits, expected.logits, atol=1e-4, rtol=1e-4)
    assert len(built) == 1
    for _ in range(3):
        step = {"input_ids": expected.logits[:, -1:].argmax(-1)}
        step["attention_mask"] = inputs["attention_mask"] = F.pad(inputs["attention_mask"], (0, 1), value=1)
        actual = fast(**step, past_key_values=actual.past_key_values)
        expected = model(**step, past_key_values=expected.past_key_values)
        torch.testing.assert_close(actual.logits, expected.logits, atol=1e-4, rtol=1e-4)
    assert len(built) == 2


@pytest.mark.parametrize(("norm_first", "masks"), [(False, 1), (True, 2)])
def test_pytorchs_own_encoder_layer(device, norm_first, masks):
    # On a GPU, PyTorch's own op approximates GELU.
    activation = "gelu" if norm_first and device == "cpu" else "relu"
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, 0, activation, batch_first=True, norm_first=norm_first)
    layer, x = seeded(layer, device), torch.randn(2, 5, 32, device=device)
    later = torch.ones(5, 5, dtype=torch.bool, device=device).triu(1)
    given = (x, later if masks == 2 else None, later[2:4])
    torch.testing.assert_close(compiled(layer)[0](*given), layer(*given), atol=1e-5, rtol=1e-5)


def elementwise(x, y, i):
    positive = x.abs() + 0.5
    return (
        *(x + 2 * y, torch.sub(x, y, alpha=3), 1 - x, x / y, x % 0.7, x.fmod(0.7), x // 0.3, x.clamp(-0.5, 0.2)),
        *(x**2, x**3, positive**-0.5, positive**y, 2**x, positive.log2(), (x * 1e-6).log1p() * 1e6, x.trunc()),
        *((x * 1e-6).expm1() * 1e6, F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x), F.softplus(x)),
        *(F.hardswish(x), F.leaky_relu(x), x.tan(), x.round(), x.masked_fill(y > 0, -math.inf).isinf(), x.half()),
        *(i // 3, i % -3, torch.div(i, 3, rounding_mode="trunc"), i / 2, i * 0.5, ~i, i & 6, i >= 0.5, i != 2),
        *((x > y) + (i < 0), (x > y) * i, ~(x <= y), torch.where(i > 0, x, 1), i.logical_and(x), i.to(torch.uint8)),
    )


def views(x, y, i):
    rows, columns = i[:, 0].abs() % x.shape[0], i[:, 1] % x.shape[1]
    cube = x[:, None] * y[None]
    changed, stepped = x.clone(), y.clone()
    changed[1:3] = y[:2]
    changed[:, -1] = 7
    stepped[:, 1::2] += 1
    return (
        *(x.T + 0, x[1:-1, ::2] + 0, x[-1] + 0, x[:, -2:] + 0, x[:100] + 0, x.flip(0, 1), x.repeat(2, 1, 3)),
        *(torch.cat([x, i], 1), torch.stack([x, y], -1), x.split(2, 1)[1] + 0, F.pad(x, (1, -1, 0, 2), value=3)),
        *(x[rows], x[rows, columns], cube[:, rows, columns], cube[rows, :, columns], x.gather(1, i[:2] % 3)),
        *(cube.diagonal(1, 2, 0) + 0, x.diagonal(-2) + 0, cube.unfold(1, 3, 2) + 0),
        *(changed, stepped, x.tril(1), x.roll(2, 0), F.pad(cube, (2, 1), mode="reflect"), F.embedding(rows, y)),
        *(torch.arange(3, x.shape[0] * 2, 2, device=x.device), x / math.sqrt(x.shape[0]), torch.full_like(i, len(x))),
    )


def indexing(x, y, i):
    rows = torch.arange(3, device=x.device) * 2
    cube, masked = x[:, None] * y[None], x.clone()
    cube[:, rows, rows + 1] = y[0, :3]
    cube[rows, :, rows] = 5
    masked[y[:, 0] > 0] = -1
    return (
        *(cube, masked, x.index_copy(1, rows, y[:, :3]), x.index_put((i[:, 0].abs(),), y, accumulate=True)),
        *(x.scatter(1, i[:, :1].abs(), 2.5), x.scatter_add(1, i[:, :5].abs(), y), x.cumsum(0), (i > 0).cumsum(1)),
        *(*x.sort(0, descending=True), *x.topk(3), *i.sort(stable=True), F.one_hot(i[0].abs(), 6)),
    )


def layers(x, y, i):
    image = (x[:, None] * y[None])[None]
    weights = y[:4, :4].reshape(4, 1, 2, 2)
    heads = torch.stack([x, y, x * y, x - y])[None]
    return (
        *(x.sum(), i.sum(0), (i > 0).sum(1), x.mean(1, keepdim=True), x.amax(0), *x.min(1), x.argmax(), x.prod(1)),
        *((i > 3).any(1), (i > -4).all(), x.var(1), *torch.std_mean(x, 0, correction=0), x.norm(dim=1)),
        *(x.softmax(0), x.log_softmax(1), F.layer_norm(x, x.shape[1:], y[0], y[1]), F.rms_norm(x, x.shape[1:])),
        *(F.group_norm(image, 1), x @ y.T, torch.addmm(x[:, :1], x, y.T, beta=2, alpha=0.5), x @ y[0]),
        *(F.conv2d(image[:, :2], weights, y[0, :4], (2, 1), 1, groups=2), F.max_pool2d(image, 3, 2, 1)),
        *(F.avg_pool2d(image[0], 2, ceil_mode=True), F.interpolate(image, scale_factor=2.0)),
        F.adaptive_max_pool2d(image, (1, 2)),
        F.conv_transpose2d(image[:, :4], weights, None, (2, 3), (1, 0), (1, 2), groups=2, dilation=(1, 2)),
        F.scaled_dot_product_attention(heads, heads[:, :2], heads[:, 2:], is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(heads, heads, heads, (x[:, :1] > 0) & (y[:, 0] > -1), scale=0.3),
    )


def rarer_functions(x, y, i):
    unit, holes = x.tanh() * 0.9, x.masked_fill(i > 2, math.nan)
    special = torch.where(i.abs() > 3, i * math.inf, i * -0.0)
    return (
        *(unit.asin(), unit.acos(), unit.atanh(), x.atan(), x.sinh(), x.cosh(), x.asinh(), (x.abs() + 1).acosh()),
        *(x.atan2(y), special.atan2(special.flip(0)), (x * 1e30).hypot(y * 1e30), special.hypot(special.flip(0))),
        *(x.copysign(special), special.signbit(), holes.fmax(y), y.fmin(holes), x.ldexp(i), x.round(decimals=2)),
        *(i << 3, i >> 1, i.int() >> i.abs().int(), x.view(torch.int32)),
        torch.arange(-0.9, 4.1, 2.0, dtype=torch.int64, device=x.device),
    )


def ordering(x, y, i):
    rows, holes, places = i.sort().values, x.masked_fill(i == 5, math.nan), i.abs()
    counts = torch.arange(4, device=x.device)
    return (
        *(*i.cummax(0), *x.cummin(1), x.logcumsumexp(0), *x.kthvalue(3), *x.median(0), x.median()),
        *(holes.median(1).values.isnan(), torch.searchsorted(rows, i), torch.searchsorted(rows, i, right=True)),
        *(torch.bucketize(holes, counts, right=True), torch.histc(x * 3, 5, -2, 2), x.masked_scatter(i > 0, y)),
        *(x.scatter_reduce(1, places, y, it, include_self=False) for it in ("sum", "prod", "mean", "amax", "amin")),
        *(i.scatter_reduce(1, places, i, "mean"), x.index_reduce(1, places[0], y, "amax")),
        counts.repeat_interleave(counts, output_size=6),
    )


def windows(x, y, i):
    image = (x[:, None] * y[None])[None]
    return (
        *(F.group_norm(image[:, :6], 3, y[0, :6], y[1, :6]), F.group_norm(x, 2), torch.cdist(x, y, 1)),
        *F.max_pool2d(image, (3, 2), 2, 1, (1, 2), ceil_mode=True, return_indices=True),
        *(*F.adaptive_max_pool2d(image, (3, 5), return_indices=True), F.adaptive_avg_pool3d(image, (2, 3, 3))),
        F.avg_pool2d(image, 3, 2, 1, ceil_mode=True, divisor_override=2),
        *(x[1:].as_strided((3, 4), (2, 3)) + 0, (x.T * 2)[2].as_strided((2, 5), (8, 1), 3) + 0),
        *(x.diagonal_scatter(y[0, :3], 5), image.diagonal_scatter(image.diagonal(-2, 3, 1) + 1, -2, 3, 1)),
    )


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("function", [elementwise, views, indexing, layers, rarer_functions, ordering, windows])
def test_ops_match_pytorch(device, function, dynamic):
    fast, _ = compiled(function, dynamic)
    for rows in (7, 10) if dynamic else (7,):
        inputs = [it.to(device) for it in (torch.randn(rows, 8), torch.randn(rows, 8), torch.randint(-5, 6, (rows, 8)))]
        torch.testing.assert_close(fast(*inputs), function(*inputs), atol=1e-5, rtol=1e-4)


def test_each_run_of_rows_meets_its_own_matrix(device):
    rows, weights = (torch.randn(*dims, device=device).bfloat16() for dims in ((9, 16), (4, 16, 8)))
    ends = torch.tensor([2, 2, 8, 9], dtype=torch.int32, device=device)
    actual = compiled(lambda: torch._grouped_mm(rows, weights, ends))[0]()
    expected = torch.cat([it.float() @ w.float() for it, w in zip(rows.split([2, 0, 6, 1]), weights, strict=True)])
    torch.testing.assert_close(actual, expected.bfloat16())


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
def test_the_modes_of_inductor_are_taken(device, mode):
    x = torch.randn(8, 8, device=device)
    torch.testing.assert_close(torch.compile(lambda x: x @ x, backend="ingot", mode=mode)(x), x @ x)


def test_a_product_of_bytes_is_exact(device):
    a, b = (torch.randint(-128, 128, dims, dtype=torch.int8) for dims in ((24, 16), (16, 8)))
    actual = compiled(lambda a, b: torch._int_mm(a, b))[0](a.to(device), b.to(device))
    torch.testing.assert_close(actual.cpu(), a.int() @ b.int())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_number_is_not_rounded_to_a_narrow_tensors_type(device, dtype):
    x = torch.tensor([0.001, -0.25, 0.5], dtype=dtype, device=device)
    torch.testing.assert_close(compiled(lambda x: (x * 1e5, x / 1e-5))[0](x), (x * 1e5, x / 1e-5))


def test_integers_go_in_and_out_with_no_new_compile(device):
    def shift(x, n):
        return x + n, x[1:] * x.shape[0], x.shape[0] * 2 + n

    fast, built = compiled(shift, dynamic=True)
    for length, n in [(4, 7), (9, -3), (3, 2**33)]:
        x = torch.arange(length, device=device)
        torch.testing.assert_close(fast(x, n), shift(x, n))
    assert len(built) == 1


def test_results_have_pytorchs_strides_and_aliases_and_inputs_are_updated(device):
    def update(x, state):
        state += x
        turned = x.T * 2
        return turned, turned[1], turned[:, 2], x[0]

    x, state = torch.randn(3, 4, device=device), torch.ones(4, 3, device=device).T
    actual = compiled(update)[0](x, state)
    torch.testing.assert_close(state, x + 1)
    torch.testing.assert_close(actual, update(x, state), check_stride=True)
    assert (actual[2].data_ptr(), actual[3].data_ptr()) == (actual[0][:, 2].data_ptr(), x.data_ptr())


def test_options_reach_the_compiler_and_kernels_name_their_modules():
    model, x = torch.nn.Sequential(torch.nn.Linear(16, 16)), torch.randn(16, 16)
    fast, built = compiled(model, target="sim:sm_80", precision="fp16")
    assert 0 < (fast(x) - model(x)).abs().max() < 1e-2
    assert built[0].target == "sim:sm_80"
    assert any(node.endswith("0/addmm") for kernel in built[0].kernels for node in kernel.nodes)


def test_it_runs_with_gradients_on_but_refuses_a_backward_pass():
    model, x = torch.nn.Linear(4, 2), torch.randn(3, 4)

    def forward(x):
        with torch.no_grad():
            x = x * 2
        return model(x)

    with torch.enable_grad():
        y = compiled(forward)[0](x)
        assert torch.is_grad_enabled()
        torch.testing.assert_close(y, forward(x))
        with pytest.raises(ingot.Error, match="inference only"):
            y.add_(model(x)).sum().backward()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (
            lambda x: x.igamma(x) + x.mode()[0],
            {},
            r"aten.igamma.default \(.*backend.py:\d+\): it has no lowering; aten.mode",
        ),
        (lambda x: (x * 1j).sin(), {}, r"cannot compile aten.sin.*no lowering for complex numbers"),
        (lambda x: F.dropout(x, training=True), {"fallback_random": True}, "aten.native_dropout.*fallback_random"),
        (lambda x: torch.cond(x[0] > 0, torch.mode, torch.mode, [x])[0], {}, "cond.*in its body, aten.mode"),
        (lambda x: x.as_strided((2,), (1,), 1) + 1, {}, "a storage_offset in the memory of the input"),
        (lambda x: x + 1, {"triton": True}, "no option 'triton'; the options are freeze"),
    ],
)
def test_with_strict_a_graph_that_it_cannot_take_says_why(function, options, message):
    with pytest.raises(BackendCompilerFailed, match=message) as caught:
        torch.compile(function, backend="ingot", options={"strict": True, **options})(torch.ones(3))
    assert isinstance(caught.value.inner_exception, ingot.Error)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda ids: F.embedding(ids, ids.new_ones(5, 2)), r"embedding.*out of range"),
        (lambda ids: F.embedding(-ids, ids.new_ones(9, 2)), r"embedding.*out of range"),
        (lambda ids: ids.index_select(0, ids % -2), r"index_select.*out of range"),
        (lambda ids: ids.gather(0, ids % -2), r"gather.*out of range"),
        (lambda ids: ids.scatter(0, ids % -2, 7), r"scatter.*out of range"),
        (lambda ids: (torch._assert_async((ids < 5).all(), "nothing computed"), ids[1:])[1], "nothing computed"),
        (lambda ids: (torch._assert_async((ids < 5).all(), "too large an id"), ids + 1)[1], "too large an id"),
        (lambda ids: ids.masked_scatter(ids > 0, ids[:1]), r"masked_scatter.*out of range"),
        (lambda ids: ids.repeat_interleave(ids, output_size=5), "output_size must be the sum"),
    ],
)
def test_an_index_out_of_range_and_a_failed_assertion_are_reported(device, function, message):
    def look_up():
        compiled(function)[0](torch.tensor([1, 5], device=device))
        ingot.torch_backend.synchronize()

    with pytest.raises(ingot.Error, match=message):
        look_up()


@pytest.mark.gpu
@pytest.mark.parametrize("later", ["same", "other"])
def test_the_next_call_of_any_graph_reports_a_bad_token(later):
    table, good = torch.nn.Embedding(10, 8).cuda(), torch.tensor([3, 9], device="cuda")
    graphs = {"same": compiled(table)[0], "other": compiled(lambda ids: ids + 1)[0]}
    for graph in graphs.values():
        graph(good)
    graphs["same"](good + 1).cpu()
    with pytest.raises(ingot.Error, match=r"embedding.*out of range"):
        graphs[later](good)
    torch.testing.assert_close(graphs["same"](good), table(good))


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"target": "gpu"}])
def test_it_compiles_for_the_gpu_that_has_the_tensors(options):
    last = torch.cuda.device_count() - 1
    x = torch.arange(5.0, device=f"cuda:{last}")
    fast, built = compiled(lambda x: x * 2, **options)
    torch.testing.assert_close(fast(x), x * 2)
    assert (built[0].device, built[0].target) == (last, ingot.resolve_target(f"gpu:{last}"))


@pytest.mark.parametrize(
    ("place", "asked", "target"),
    [
        ("cuda:1", None, "gpu:1"),
        ("cuda:1", "hip", "hip:1"),
        ("cuda:1", "cuda:sm_80", "cuda:sm_80"),
        ("cpu", "cuda", "cuda"),
        ("cpu", None, "cpu"),
    ],
)
def test_the_target_follows_the_tensors(place, asked, target):
    assert ingot.torch_backend._part._target_for(torch.device(place), asked) == target


def test_the_entry_point_finds_it_with_no_import(tmp_path):
    """The folder holds the metadata that an installer writes from pyproject.toml."""
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    metadata = tmp_path / "ingot_compiler-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
    group = "torch_dynamo_backends"
    (metadata / "entry_points.txt").write_text(f"[{group}]\ningot = {project['entry-points'][group]['ingot']}\n")
    script = "import torch; print(torch.compile(lambda x: x * 3, backend='ingot')(torch.ones(2)).tolist())"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(ingot.__file__).parents[1])])}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout == "[3.0, 3.0]\n", done.stderr
