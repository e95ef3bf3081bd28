"""Tiny, seeded models from both of PyTorch's exporters, against PyTorch."""

import functools
import itertools

import pytest
import torch
import torchvision
import transformers

import ingot
from onnx_graphs import assert_matches

# Relative to the largest output, and against float32 on the same rounded weights: errors add up over the layers.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 1e-2}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
# Far above the default, so that attention is not uniform and a wrong mask or rotation shows.
TRANSFORMER = SMALL | {"initializer_range": 0.2}
VOCABULARY = 50
TOKENS = {0: "batch", 1: "seq"}


def tokens(batch, length, past=0):
    """The last sequence of a batch is padded."""
    mask = torch.ones(batch, past + length, dtype=torch.int64)
    mask[1:, (past + length + 1) // 2 :] = 0
    return {"input_ids": torch.randint(VOCABULARY, (batch, length)), "attention_mask": mask}


class Bert(torch.nn.Module):
    axes = (TOKENS, TOKENS)
    sizes = ((2, 5), (1, 1), (3, 17))
    inputs = staticmethod(tokens)

    def __init__(self):
        super().__init__()
        self.model = transformers.BertModel(transformers.BertConfig(vocab_size=VOCABULARY, **TRANSFORMER))

    def forward(self, input_ids, attention_mask):
        result = self.model(input_ids=input_ids, attention_mask=attention_mask)
        return result.last_hidden_state, result.pooler_output


class Vit(torch.nn.Module):
    axes = ({0: "batch"},)
    sizes = ((2,), (1,), (3,))

    def __init__(self):
        super().__init__()
        self.model = transformers.ViTForImageClassification(
            transformers.ViTConfig(image_size=16, patch_size=4, num_labels=10, **TRANSFORMER)
        )

    @staticmethod
    def inputs(batch):
        return {"image": torch.randn(batch, 3, 16, 16)}

    def forward(self, image):
        return (self.model(pixel_values=image).logits,)


class ResNet(torch.nn.Module):
    axes = ({0: "batch", 2: "height", 3: "width"},)
    sizes = ((2, 48, 40), (1, 33, 19))

    def __init__(self):
        super().__init__()
        self.model = torchvision.models.ResNet(
            torchvision.models.resnet.Bottleneck, [2, 1, 1, 1], 10, width_per_group=8
        )
        for layer in self.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.1)
                layer.running_var.uniform_(0.5, 2)

    @staticmethod
    def inputs(batch, height, width):
        return {"image": torch.randn(batch, 3, height, width)}

    def forward(self, image):
        return (self.model(image),)


class Llama(torch.nn.Module):
    axes = (TOKENS, TOKENS)
    sizes = Bert.sizes
    inputs = staticmethod(tokens)

    def __init__(self):
        super().__init__()
        config = transformers.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, **TRANSFORMER)
        self.model = transformers.LlamaForCausalLM(config)

    def forward(self, input_ids, attention_mask):
        return (self.model(input_ids=input_ids, attention_mask=attention_mask, use_cache=False).logits,)


class LlamaWithPast(Llama):
    axes = (TOKENS, {0: "batch", 1: "total"}, *[{0: "batch", 2: "past"}] * 4)
    sizes = ((2, 5, 3), (1, 1, 9), (3, 4, 0))

    @staticmethod
    def inputs(batch, length, past):
        return tokens(batch, length, past) | {name: torch.randn(batch, 2, past, 8) for name in ["k0", "v0", "k1", "v1"]}

    def forward(self, input_ids, attention_mask, k0, v0, k1, v1):
        cache = transformers.DynamicCache()
        cache.update(k0, v0, 0)
        cache.update(k1, v1, 1)
        logits = self.model(input_ids=input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


class Sam(torch.nn.Module):
    """One block of windows, which need padding, and one global block."""

    axes = ({0: "batch"},)
    sizes = ((2,), (1,))

    def __init__(self):
        super().__init__()
        config = transformers.SamVisionConfig(
            **TRANSFORMER,
            mlp_dim=48,
            output_channels=8,
            image_size=24,
            patch_size=4,
            window_size=4,
            global_attn_indexes=[1],
        )
        self.model = transformers.SamVisionModel(config)
        for name, parameter in self.named_parameters():
            if "pos" in name:
                parameter.data.normal_(0, 0.2)

    @staticmethod
    def inputs(batch):
        return {"image": torch.randn(batch, 3, 24, 24)}

    def forward(self, image):
        return (self.model(pixel_values=image).last_hidden_state,)


EXPORTERS = {
    "torchscript11": {"dynamo": False, "opset_version": 11},
    "torchscript17": {"dynamo": False, "opset_version": 17},
    "dynamo18": {"dynamo": True, "opset_version": 18},
    "dynamo23": {"dynamo": True, "opset_version": 23},
}


def window_copies(executable):
    """The maps that pad, apart from the one in which a GPU may pad the image's channels for the first convolution."""
    maps = [kernel.ops for kernel in executable.kernels if kernel.family == "map" and "pad" in kernel.ops]
    return maps[1:] if maps and "stored_transpose" in maps[0] else maps


def cast(inputs, dtype):
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Gives the file, and for each set of sizes the inputs and PyTorch's outputs. Targets share the result."""

    @functools.cache
    def exported(architecture, exporter, dynamic, dtype):
        torch.manual_seed(0)
        model = architecture().eval()
        # Biases start as 0 and scales as 1, which would hide a mistake in them.
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.data += 0.1 * torch.randn_like(parameter)
        model = model.to(dtype)
        # Scaled dot-product attention needs opset 14, and in fp16 TorchScript makes an ill-typed graph of it.
        eager = exporter == "torchscript11" or (exporter == "torchscript17" and dtype == torch.float16)
        if eager and architecture is not ResNet:
            model.model.set_attn_implementation("eager")
        calls = [cast(model.inputs(*sizes), dtype) for sizes in model.sizes[: None if dynamic else 1]]
        options = EXPORTERS[exporter] | {"input_names": list(calls[0]), "verbose": False}
        if dynamic:
            options["dynamic_shapes" if options["dynamo"] else "dynamic_axes"] = dict(
                zip(calls[0], model.axes, strict=True)
            )
        path = tmp_path_factory.mktemp("export") / "model.onnx"
        torch.onnx.export(model, tuple(calls[0].values()), path, **options)

        model = model.float()
        with torch.no_grad():
            expected = [[y.to(dtype).numpy() for y in model(**cast(inputs, torch.float32))] for inputs in calls]
        return path, [{name: x.numpy() for name, x in inputs.items()} for inputs in calls], expected

    return exported


# What the default run takes of the combinations, as (exporter, dynamic, dtype): an export by dynamo takes seconds.
USUAL = {
    ("torchscript11", True, torch.float16),
    ("torchscript17", True, torch.float32),
    ("torchscript17", False, torch.float16),
    ("dynamo18", True, torch.float32),
    ("dynamo23", True, torch.float16),
}


def exports():
    for architecture in [Bert, Vit, ResNet, Llama, LlamaWithPast]:
        for exporter, dynamic, dtype in itertools.product(EXPORTERS, [True, False], TOLERANCES):
            name = [architecture.__name__, exporter, "dynamic" if dynamic else "static", f"fp{8 * dtype.itemsize}"]
            marks = [] if (exporter, dynamic, dtype) in USUAL else [pytest.mark.slow]
            yield pytest.param(architecture, exporter, dynamic, dtype, id="-".join(name), marks=marks)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("architecture", "exporter", "dynamic", "dtype"), list(exports()))
def test_export_matches_pytorch(export, target, architecture, exporter, dynamic, dtype):
    path, calls, expected = export(architecture, exporter, dynamic, dtype)
    executable = ingot.parse_onnx(path).compile(target)
    for inputs, outputs in zip(calls, expected, strict=True):
        assert_matches(executable.run(inputs), outputs, TOLERANCES[dtype])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("chip", ["cpu", "sim:sm_90a", pytest.param("sim:gfx942", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("architecture", "exporter", "dynamic", "dtype"),
    [
        (Bert, "torchscript17", False, torch.float16),
        (Bert, "dynamo18", True, torch.float32),
        (Llama, "torchscript17", True, torch.float32),
        (LlamaWithPast, "dynamo23", True, torch.float16),
        (Sam, "torchscript17", False, torch.float16),
        (Sam, "dynamo18", False, torch.float32),
    ],
)
def test_no_scores_are_stored(export, chip, architecture, exporter, dynamic, dtype):
    path, calls, expected = export(architecture, exporter, dynamic, dtype)
    executable = ingot.parse_onnx(path).compile(chip)
    assert [kernel.family for kernel in executable.kernels].count("attention") == SMALL["num_hidden_layers"]
    if architecture is Sam:
        assert window_copies(executable) == []
    assert_matches(executable.run(calls[0]), expected[0], TOLERANCES[dtype])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chip", "dtype"), [("cpu", torch.float32), pytest.param("cuda", torch.float16, marks=pytest.mark.gpu)]
)
def test_sam_vit_b_at_its_full_size(tmp_path, chip, dtype):
    torch.manual_seed(0)
    model = Sam()
    model.model = transformers.SamVisionModel(transformers.SamVisionConfig(initializer_range=0.02))
    model.model.set_attn_implementation("eager")
    for name, parameter in model.named_parameters():
        if "pos" in name:
            parameter.data.normal_(0, 0.2)
    model, image = model.eval().to(chip, dtype), torch.randn(1, 3, 1024, 1024).to(chip, dtype)
    with torch.no_grad():
        torch.onnx.export(model, (image,), tmp_path / "sam.onnx", input_names=["image"], **EXPORTERS["torchscript17"])
        expected = model.float()(image.float())[0].to(dtype).cpu().numpy()
    executable = ingot.parse_onnx(tmp_path / "sam.onnx").compile(chip)
    assert [kernel.family for kernel in executable.kernels].count("attention") == 12
    assert window_copies(executable) == []
    assert_matches(executable.run({"image": image.cpu().numpy()}), [expected], TOLERANCES[dtype])
