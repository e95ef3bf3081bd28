"""Each row of the table of options, through Python, the driver and the manual. test/compile/options.cpp has C."""

import inspect

import numpy as np
import pytest

import ingot
from api_models import check_classifier, classifier, sample
from ingot import _native
from ingot._native import CompileOptions, OnnxOptions, OptionKind
from test_driver import EXAMPLE, ROOT, as_json, refuses, save_onnx

ROWS = [pytest.param(struct, it, id=it.name) for struct in (CompileOptions, OnnxOptions) for it in struct.table()]
FLAGS = [pytest.param(it.values[1], flag, id=flag.name) for it in ROWS for flag in it.values[1].flags]
# Each kind's example names something that this has.
GRAPH = "g (float[n, 3] x, int64[2] k) => (float[n, 3] y, int64[2] j) { y = Relu(x) j = Neg(k) }"


def example(option, flag):
    """A value that is not the default: as the library prints it, as Python gives it, and as words after the flag."""
    if option.kind == OptionKind.boolean:
        value = option.default_text == "false"
        return f"={str(value).lower()}", value, []
    if option.kind == OptionKind.integer:
        value = int(option.default_text) + 16
        return f"={value}", value, [value]
    if option.kind == OptionKind.choice:
        return f"={flag.name[2:]}", flag.name[2:], []
    if option.kind == OptionKind.range_map and flag.takes.count(" ") == 1:
        return "[n]=2", {"n": 2}, ["@n", 2]
    return {
        OptionKind.names: ("=y", ["y"], ["y"]),
        OptionKind.name_map: ("[y]=x", {"y": "x"}, ["y=x"]),
        OptionKind.integers_map: ("[k]=2 3", {"k": np.array([2, 3])}, ["@k", 2, 3]),
        OptionKind.range_map: ("[n]=2 5", {"n": (2, 5)}, ["@n", 2, 5]),
        OptionKind.range: ("=2 5", (2, 5), [2, 5]),
        OptionKind.ranges_map: ("[x]=2 5 3 3", {"x": [(2, 5), 3]}, ["@x", 2, 5, 3, 3]),
        OptionKind.samples: ("=1", [{"x": sample(1)}], ["1"]),
    }[option.kind]


class ArrivedError(Exception):
    pass


def arrive(*arguments):
    [options] = [it for it in arguments if isinstance(it, CompileOptions | OnnxOptions)]
    raise ArrivedError([f"{name}{f'[{key}]' if key else ''}={text}" for name, text, key in options.changed()])


@pytest.mark.parametrize(("struct", "option"), ROWS)
def test_python_hands_each_option_to_the_library(struct, option, monkeypatch):
    function, first = (ingot.parse_onnx, b"") if struct is OnnxOptions else (ingot.Program.compile, ingot.Program())
    monkeypatch.setattr(_native, "parse_onnx", arrive)
    monkeypatch.setattr(_native, "Refitter", arrive)
    default = inspect.signature(function).parameters[option.name].default
    cases = [(default, [])] + [(it[1], [option.name + it[0]]) for it in (example(option, x) for x in option.flags)]
    for value, expected in cases:
        with pytest.raises(ArrivedError) as arrived:
            function(first, **{option.name: value})
        assert arrived.value.args == (expected,)
    with pytest.raises(ingot.Error, match=f"{option.name} must be"):
        function(first, **{option.name: 0.5})
    assert option.help in function.__doc__


@pytest.mark.parametrize(("option", "flag"), FLAGS)
def test_the_driver_has_each_flag_and_the_manual_shows_it(option, flag, tmp_path):
    shown, _, words = example(option, flag)
    if option.name == "map_input_dims":
        shown, words = "[x]=2 3", ["@x", 2, 3]
    needed = [it.values for it in FLAGS if it.id == flag.needs]
    more = [word for other in needed for word in (flag.needs, *example(*other)[2])]
    model = save_onnx(tmp_path / "m.onnx", GRAPH)
    found = as_json("params", flag.name, *words, *more, model)["options"]
    assert set(found) == {option.name + shown, *(other[0].name + example(*other)[0] for other in needed)}
    if needed:
        assert f"requires {flag.needs}" in refuses("params", model, flag.name, *words)
    assert f"`{flag.name}" in (ROOT / "docs/driver.md").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--fp16 --bf16", "excludes"),
        ("--int4-weights --weight-group-size many", "--weight-group-size takes integers"),
        ("--int4-weights --weight-group-size 16 --weight-group-size 32", "--weight-group-size"),
        ("--dim-param @batch 2 --dim-range @batch 1 4", "--dim-range for 'batch' is given more than once"),
        ("--dim-range @batch 2", "--dim-range @NAME LOW HIGH"),
        ("--tie a=b --tie a=c", "more than once"),
        ("--output-name y", "--output-name is for ONNX models"),
        ("--any-sizes", "--any-sizes is for ONNX models"),
    ],
)
def test_the_driver_names_the_flag_that_is_wrong(words, message):
    assert message in refuses("params", EXAMPLE, *words.split())


def test_the_driver_returns_other_outputs_and_guards_memory(tmp_path):
    (tmp_path / "m.onnx").write_bytes(classifier())
    found = as_json("run", tmp_path / "m.onnx", "--cpu", "--output-name", "logits", "--guard-memory")
    assert [it["name"] for it in found["outputs"]] == ["logits"]


def test_python_guards_memory_and_refuses_what_is_no_option():
    program = ingot.parse_onnx(classifier())
    check_classifier(program.compile("cpu", guard_memory=True).run({"x": sample(3)}), sample(3))
    with pytest.raises(ingot.Error, match="no option 'fast'; the options are precision, "):
        program.compile("cpu", fast=True)


def test_measuring_a_conversion_leaves_the_cache_alone_if_the_compile_does(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))
    program = ingot.parse_onnx(classifier())
    assert program.compile("cpu", "fp16", calibration={"x": sample(2)}, use_cache=False).conversion_errors
    assert not [it for it in tmp_path.rglob("*") if it.is_file()]
