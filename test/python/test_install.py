"""Outside projects in C and C++, built against the installed tree."""

import shutil

import numpy as np
import pytest

import ingot
from api_models import WEIGHTS, classifier
from programs import BUILD, ROOT, attempt, build_setting, loaded_libraries, run

EXPECTED = (np.arange(48).reshape(2, 24) / 8) @ WEIGHTS
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def install(folder, *flags):
    """The tree is moved afterwards, as a user may do."""
    run("cmake", "--install", BUILD, "--prefix", folder / "first", *flags)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return install(tmp_path_factory.mktemp("runtime"), "--component", "runtime", "--strip")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    prefix = install(tmp_path_factory.mktemp("everything"))
    yield prefix
    shutil.rmtree(prefix)


def configure(source, prefix, folder):
    compilers = [f"-DCMAKE_{it}_COMPILER={build_setting(f'CMAKE_{it}_COMPILER')}" for it in ("C", "CXX")]
    return attempt("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", *compilers)


def build_example(name, prefix, folder):
    configured = configure(shutil.copytree(ROOT / "examples" / name, folder / "source"), prefix, folder / "build")
    assert configured.returncode == 0, configured.stderr
    run("cmake", "--build", folder / "build")
    return folder / "build" / name


def build_with_pkg_config(source, package, prefix, program):
    folder = next(prefix.rglob("pkgconfig"))
    flags = run("pkg-config", "--cflags", "--libs", package, env={"PKG_CONFIG_PATH": folder}).split()
    run(build_setting("CMAKE_C_COMPILER"), *STRICT_C, source, *flags, f"-Wl,-rpath,{folder.parent}", "-o", program)
    return program


def check_logits(printed):
    np.testing.assert_allclose(np.array(printed.split(), float).reshape(2, 16), EXPECTED, atol=1e-4)


def test_a_c_program_runs_a_saved_model_with_the_runtime_alone(runtime, tmp_path):
    program = build_example("run_saved", runtime, tmp_path)
    ingot.parse_onnx(classifier(), outputs=["logits"]).compile().save(tmp_path / "model.ingot")
    check_logits(run(program, tmp_path / "model.ingot"))

    libraries = loaded_libraries(program)
    assert not [name for name in libraries if any(it in name.lower() for it in ("llvm", "mlir", "libingot.so"))]
    for part in "ingot_runtime", "protobuf":
        assert next(path for name, path in libraries.items() if part in name).is_relative_to(runtime)
    assert program.stat().st_size + sum(it.stat().st_size for it in runtime.rglob("*") if it.is_file()) < 10e6

    (tmp_path / "model.ingot").write_bytes((tmp_path / "model.ingot").read_bytes()[:-1])
    refused = attempt(program, tmp_path / "model.ingot")
    assert refused.returncode == 4
    assert "model.ingot: the file is damaged" in refused.stderr


def test_find_package_says_that_the_compiler_is_not_installed(runtime, tmp_path):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(p C)", "find_package(ingot REQUIRED compiler)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    assert "component compiler is not installed" in configure(tmp_path, runtime, tmp_path / "build").stderr


def test_c_programs_compile_and_run_a_model_through_pkg_config(everything, runtime, tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())
    compiler = build_with_pkg_config(ROOT / "test/install/compile_model.c", "ingot", everything, tmp_path / "compile")
    runner = build_with_pkg_config(ROOT / "examples/run_saved/run_saved.c", "ingot-runtime", runtime, tmp_path / "run")
    run(compiler, tmp_path / "model.onnx", tmp_path / "model.ingot")
    assert ingot.load(tmp_path / "model.ingot").inputs[0].dims == (2, 24)
    check_logits(run(runner, tmp_path / "model.ingot"))


def test_a_user_adds_ops_passes_a_kernel_a_pipeline_and_verify_tests(everything, tmp_path):
    program = build_example("own_op", everything, tmp_path)
    for target in "cpu", "sim:sm_90a":
        assert "4 passed, 0 failed" in run(program, "--target", target)


def test_the_installed_driver_needs_nothing_of_the_build(everything):
    assert not [it for it in loaded_libraries(everything / "bin/ingot").values() if it.is_relative_to(BUILD)]
    assert "Passed: yes" in run(everything / "bin/ingot", "verify", ROOT / "tools/stress/model.txt")
