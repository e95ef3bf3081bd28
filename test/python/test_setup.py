"""Which way tools/setup takes on which system. Stand-ins for the package managers record what they are asked."""

import json
import shutil
from pathlib import Path

import pytest

from programs import ROOT, attempt

MLIR_PACKAGES = [
    {"md5": md5, "url": f"file:///forge/mlir-{version}-h0_0.conda", "version": version}
    for md5, version in [("aa", "22.1.9"), ("bb", "22.1.10"), ("cc", "22.1.2")]
]
ARCHIVE_CHECK = 'list(APPEND _cmake_import_check_files_for_MLIRIR "lib/libMLIRIR.a" )'
SHARED_CHECK = 'list(APPEND _cmake_import_check_files_for_MLIR "lib/libMLIR.so.22.1" )'
CONDA = f"""
if [[ $1 == search ]]; then echo '{json.dumps({"mlir": MLIR_PACKAGES}, indent=2)}'; exit; fi
echo "$*" >>"$HOME/${{0##*/}}.log"
mkdir -p "$4/conda-meta"
if [[ $8 == --file ]]; then
    mkdir -p "$4/lib/cmake/mlir"
    printf '%s\\n' '{SHARED_CHECK}' '{ARCHIVE_CHECK}' >"$4/lib/cmake/mlir/MLIRTargets-release.cmake"
fi
"""
PROGRAMS = "basename bash cmp cp dirname env grep id mkdir readlink rm sed sort tail true"
APT_WITH_LLVM = 'echo "$*" >>"$HOME/apt.log"'
APT_WITHOUT_LLVM = APT_WITH_LLVM + '; [[ "$*" != *llvm-22* ]]'
SUDO = '[[ $1 != -n ]] || shift; "$@"'


@pytest.fixture
def system(tmp_path):
    """Runs tools/setup with only the basic programs and the given scripts on the PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in PROGRAMS.split():
        (folder / name).symlink_to(shutil.which(name))

    def setup(*arguments, **scripts):
        for name, text in scripts.items():
            script = folder / name.replace("_", "-")
            script.write_text(f"#!{shutil.which('bash')}\n{text}\n")
            script.chmod(0o755)
        env = {"PATH": folder, "HOME": tmp_path, "XDG_CACHE_HOME": None, "MAMBA_EXE": None, "CONDA_EXE": None}
        return attempt(ROOT / "tools/setup", "--print-prefix", "build", *arguments, env=env)

    return setup


@pytest.mark.parametrize("manager", ["conda", "mamba", "micromamba"])
def test_without_llvm_22_in_apt_the_toolchain_comes_from_conda_forge_once(system, tmp_path, manager):
    for _ in range(2):
        result = system(dpkg_query="", apt_get=APT_WITHOUT_LLVM, sudo=SUDO, **{manager: CONDA})
        assert (result.returncode, result.stdout) == (0, f"{tmp_path}/.cache/ingot/toolchain\n")
    command, for_mlir = (tmp_path / f"{manager}.log").read_text().splitlines()
    for each in command, for_mlir:
        assert each.startswith("create ")
        assert "--override-channels --channel conda-forge" in each
    assert set((ROOT / "tools/packages/build.conda").read_text().split()) <= set(command.split())
    assert "install -y" not in (tmp_path / "apt.log").read_text()


def test_the_newest_mlir_comes_alone_and_decides_llvms_version(system, tmp_path):
    assert system(micromamba=CONDA).returncode == 0
    command, for_mlir = (line.split() for line in (tmp_path / "micromamba.log").read_text().splitlines())
    assert {"llvmdev=22.1.10", "lld=22.1.10"} <= set(command)
    assert not any(word.startswith("mlir") for word in command)
    assert Path(for_mlir[-1]).read_text() == "@EXPLICIT\nfile:///forge/mlir-22.1.10-h0_0.conda#bb\n"
    targets = tmp_path / ".cache/ingot/toolchain/opt/mlir/lib/cmake/mlir/MLIRTargets-release.cmake"
    assert targets.read_text().splitlines() == [ARCHIVE_CHECK]


def test_a_channel_without_mlir_22_is_named_before_anything_is_installed(system, tmp_path):
    result = system(conda="echo '{}'")
    assert (result.returncode, result.stdout) == (2, "")
    assert "could not find mlir=22" in result.stderr
    assert not (tmp_path / ".cache").exists()


def test_apt_is_preferred_where_it_has_everything(system, tmp_path):
    result = system(dpkg_query="echo installed cmake", apt_get=APT_WITH_LLVM, sudo=SUDO, conda=CONDA)
    assert (result.returncode, result.stdout) == (0, "/usr\n")
    installed = (tmp_path / "apt.log").read_text().splitlines()[-1].split()
    assert installed[:2] == ["install", "-y"]
    assert "llvm-22-dev" in installed
    assert "cmake" not in installed
    assert not (tmp_path / "conda.log").exists()

    assert system("--conda").stdout == f"{tmp_path}/.cache/ingot/toolchain\n"


def test_with_no_package_manager_it_says_what_to_install(system):
    result = system()
    assert (result.returncode, result.stdout) == (2, "")
    assert "there is no conda, mamba or micromamba" in result.stderr
    assert "llvmdev=22 lld=22 mlir=22" in result.stderr
    assert all(name in result.stderr for name in (ROOT / "tools/packages/build.conda").read_text().split())


@pytest.mark.parametrize(("failure", "calls"), [("false", 3), ("[[ $8 != --file ]]", 4)])
def test_a_failed_install_is_tried_again(system, tmp_path, failure, calls):
    assert "could not install" in system(micromamba=CONDA + failure).stderr
    assert system(micromamba=CONDA).returncode == 0
    assert len((tmp_path / "micromamba.log").read_text().splitlines()) == calls
