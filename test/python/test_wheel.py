"""The three ways to install with pip. ccache gives them the objects that tools/build compiled."""

import shutil
import site
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from api_models import classifier
from programs import ROOT, loaded_libraries, run

CHECK = """
import importlib.metadata, pathlib, sys
import numpy as np
import ingot

assert pathlib.Path(ingot.__file__).is_relative_to(sys.prefix)
assert importlib.metadata.metadata("ingot-compiler")["License-Expression"] == "Apache-2.0"
assert importlib.metadata.entry_points(group="torch_dynamo_backends")["ingot"].module == "ingot.torch_backend"
x = np.arange(48, dtype=np.float32).reshape(2, 24)
for exe in ingot.parse_onnx("model.onnx").compile(), ingot.load("model.ingot"):
    assert (exe.run({"x": x})[1] == -x).all()
if sys.argv[1] == "with the provider":
    from ingot import onnxruntime_ep

    assert pathlib.Path(onnxruntime_ep.get_library_path()).is_relative_to(sys.prefix)
    assert (onnxruntime_ep.InferenceSession("model.onnx").run(None, {"x": x})[1] == -x).all()
"""


def make_environment(folder):
    """A virtual environment that borrows this one's packages, so that nothing is downloaded."""
    venv.create(folder / "venv", symlinks=True)
    packages = next(folder.glob("venv/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "venv/bin/python", packages


def pip(python, command, *arguments):
    run(python, "-m", "pip", command, "--no-cache-dir", *arguments, env={"PYTHONPATH": None})


def check_installed(python, packages, folder):
    """Runs it outside the checkout, with no compiler or linker on the PATH."""
    (folder / "model.onnx").write_bytes(classifier())
    outside = {"cwd": folder, "env": {"PATH": python.parent, "PYTHONPATH": None, "INGOT_CACHE_DIR": folder / "cache"}}
    run("ingot", "compile", "model.onnx", "-o", "model.ingot", **outside)
    run(python, "-c", CHECK, "with the provider" if run(ROOT / "tools/onnxruntime-headers") else "without", **outside)
    checked = run(python, "-m", "ingot.check_card", "--target", "cpu", "--tiny", "--only", "verify", **outside)
    assert "8 verify programs passed" in checked

    package = packages / "ingot"
    for program in package / "bin/ingot", package / "libexec/test_verify", next(package.glob("_native*.so")):
        foreign = [name for name, path in loaded_libraries(program).items() if not path.is_relative_to(package)]
        assert {name.partition(".")[0] for name in foreign} <= {*GLIBC, "libgcc_s", "libstdc++", "libz"}
    shutil.rmtree(package)


# Before 2.34, the last three were libraries of their own.
GLIBC = ["libc", "libm", "libdl", "libpthread", "librt"]
OFFLINE = ["--no-build-isolation", "--no-deps", "--no-index"]


def test_a_built_wheel_installs(tmp_path):
    pip(sys.executable, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT)
    wheel = next(tmp_path.glob("ingot_compiler-*.whl"))
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {"LICENSE", "py.typed", "_native.pyi", "libzstd-ingot.so.1", "ingot-config.cmake"} <= names
    python, packages = make_environment(tmp_path)
    pip(python, "install", *OFFLINE, wheel)
    check_installed(python, packages, tmp_path)


def test_the_checkout_installs(tmp_path):
    python, packages = make_environment(tmp_path)
    pip(python, "install", *OFFLINE, ROOT)
    check_installed(python, packages, tmp_path)


@pytest.fixture
def git_url(tmp_path):
    """A repository with the checkout's files as they are now, committed or not."""
    git = ["git", f"--git-dir={tmp_path}/ingot.git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run("git", "init", "--quiet", "--bare", tmp_path / "ingot.git")
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "--quiet", "--no-gpg-sign", "--message", "All")
    return f"git+file://{tmp_path}/ingot.git"


def test_a_git_url_installs(tmp_path, git_url):
    python, packages = make_environment(tmp_path)
    pip(python, "install", *OFFLINE, git_url)
    check_installed(python, packages, tmp_path)


@pytest.mark.slow
def test_pip_fetches_all_that_the_build_and_the_package_need(tmp_path, git_url):
    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    python = tmp_path / "venv/bin/python"
    pip(python, "install", git_url)
    check_installed(python, next(tmp_path.glob("venv/lib/*/site-packages")), tmp_path)


BACK_END = """
import torch

x = torch.randn(3, 4)
torch.testing.assert_close(torch.compile(lambda x: x.softmax(1) * 2, backend="ingot")(x), x.softmax(1) * 2)
"""


@pytest.mark.slow
def test_the_manylinux_wheel_serves_a_later_python(tmp_path):
    """It is a whole build. auditwheel, which the script runs, refuses a wheel that needs more than its tag says."""
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if conda is None:
        pytest.skip("tools/wheel needs micromamba, mamba or conda")
    run(ROOT / "tools/wheel", env={"PYTHONPATH": None})
    [wheel] = ROOT.glob("dist/ingot_compiler-*-cp312-abi3-manylinux_2_28_*.whl")
    channel = ["--override-channels", "--channel", "conda-forge"]
    run(conda, "create", "--yes", "--prefix", tmp_path / "later", *channel, "python=3.13", "pip")
    python = tmp_path / "later/bin/python"
    pip(python, "install", f"{wheel}[onnxruntime,torch]")
    run(python, "-c", BACK_END, cwd=tmp_path, env={"PYTHONPATH": None})
    check_installed(python, next(tmp_path.glob("later/lib/python3.13/site-packages")), tmp_path)
