"""Editing and watching the passes, from Python and with the driver."""

import gc
import json

import numpy as np
import pytest

import ingot
from api_models import check_classifier, classifier, sample
from programs import BUILD, ROOT, attempt, run

DRIVER = BUILD / "bin/ingot"
EXAMPLE = ROOT / "docs/examples/feed_forward.txt"


def names_of(passes):
    return [each.name for each in passes]


def test_the_list_follows_the_target_and_the_options():
    assert "pack_weights" in names_of(ingot.get_passes("cpu"))
    assert "merge_maps" in names_of(ingot.get_passes("cuda:sm_80"))
    assert "lower_precision" not in names_of(ingot.get_passes("cpu"))
    assert "lower_precision" in names_of(ingot.get_passes("cpu", precision="fp16"))


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_each_pass_but_decompose_can_be_left_out(target):
    program = ingot.parse_onnx(classifier())
    passes = ingot.get_passes(target)
    for name in sorted(set(names_of(passes)) - {"decompose"}):
        exe = program.compile(target, passes=[each for each in passes if each.name != name])
        check_classifier(exe.run({"x": sample(3)}), sample(3))
    with pytest.raises(ingot.Error, match="needs the pass decompose"):
        program.compile(target, passes=[each for each in passes if each.name != "decompose"])


def test_a_users_pass_runs_where_it_stands():
    seen = []

    def look(module):
        seen.append({ins.name for ins in module})

    passes = ingot.get_passes("cpu")
    passes.insert(names_of(passes).index("fuse"), look)
    exe = ingot.parse_onnx(classifier()).compile("cpu", passes=[look, *passes, look])
    check_classifier(exe.run({"x": sample(2)}), sample(2))
    assert [it & {"softmax", "exp", "fused"} for it in seen] == [{"softmax"}, {"exp"}, {"fused"}]


def test_a_name_is_the_targets_pass():
    program = ingot.parse_onnx(classifier())
    exe = program.compile("sim:sm_80", passes=names_of(ingot.get_passes("sim:sm_80")))
    assert [it.ops for it in exe.kernels] == [it.ops for it in program.compile("sim:sm_80").kernels]


def test_the_pass_that_quantises_keeps_its_samples():
    passes = ingot.get_passes("cpu", precision="int8", calibration=[{"x": sample(64)}])
    gc.collect()
    program = ingot.parse_onnx(classifier())
    given = program.compile("cpu", passes=passes).run({"x": sample(4)})
    usual = program.compile("cpu", precision="int8", calibration=[{"x": sample(64)}]).run({"x": sample(4)})
    np.testing.assert_array_equal(given[0], usual[0])
    assert not np.array_equal(given[0], program.compile("cpu").run({"x": sample(4)})[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"passes": "fuse"}, "passes must be a list"),
        ({"passes": ["nothing"]}, "no pass named 'nothing'"),
        ({"passes": [lambda _: 1 / 0]}, "in the pass <lambda>: ZeroDivisionError"),
        ({"passes": ["decompose"], "extra_passes": ["fold_constants"]}, "put the extra_passes into it"),
        ({"passes": ["decompose"], "precision": "fp16"}, "needs the pass lower_precision"),
    ],
)
def test_a_wrong_list_is_refused(arguments, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.parse_onnx(classifier()).compile("cpu", **arguments)


def headings(printed):
    return [line.split()[2] for line in printed.splitlines() if line.startswith("# After ")]


def test_the_driver_traces_the_passes_that_change_the_program():
    traced = headings(run(DRIVER, "compile", EXAMPLE, "--cpu", "--trace-passes"))
    assert {"decompose", "fuse"} <= set(traced)
    assert "find_attention" not in traced
    printed = run(DRIVER, "compile", EXAMPLE, "--trace-passes", "fus*", "--cpu")
    assert headings(printed) == ["fuse"]
    assert " ms)\n" in printed
    assert "= fused" in printed


def test_the_driver_times_all_passes_and_keeps_its_json_clean():
    result = attempt(DRIVER, "compile", EXAMPLE, "--cpu", "--time-passes", "--json")
    assert json.loads(result.stdout)["kernels"]
    assert [line.split()[1] for line in result.stderr.splitlines()[:-2]] == names_of(ingot.get_passes("cpu"))


def test_the_driver_disables_passes():
    def kernels(*flags):
        return json.loads(run(DRIVER, "compile", EXAMPLE, "--cpu", "--json", *flags))["kernels"]

    assert len(kernels("--disable-pass", "fuse")) > 2 * len(kernels())
    flags = ["--cpu", "--dim-param", "@batch", "1", "--disable-pass", "fuse,pack_weights"]
    assert "Passed: yes" in run(DRIVER, "verify", EXAMPLE, *flags)


def test_a_quantised_model_is_verified_with_a_pass_disabled(tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())
    flags = ["--cpu", "--int4-weights", "--weight-group-size", "16", "--disable-pass", "pack_codes"]
    assert "Passed: yes" in run(DRIVER, "verify", tmp_path / "model.onnx", *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--disable-pass", "fuze"], "no pass named 'fuze'; it has"),
        (["--disable-pass", "decompose"], "needs the pass decompose"),
        (["--trace-passes", "fuze*"], "matches no pass of cpu"),
    ],
)
def test_the_driver_names_a_wrong_pass(flags, message):
    result = attempt(DRIVER, "compile", EXAMPLE, "--cpu", *flags)
    assert result.returncode == 2
    assert message in result.stderr
