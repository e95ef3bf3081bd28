"""Which way tools/setup takes on which system. Stand-ins for the package managers record what they are asked."""

import shutil

import pytest

from programs import ROOT, attempt

CONDA = 'echo "$*" >>"$HOME/${0##*/}.log"; mkdir -p "$HOME/.cache/ingot/toolchain/conda-meta"'
APT_WITH_LLVM = 'echo "$*" >>"$HOME/apt.log"'
APT_WITHOUT_LLVM = APT_WITH_LLVM + '; [[ "$*" != *llvm-22* ]]'
SUDO = '[[ $1 != -n ]] || shift; "$@"'


@pytest.fixture
def system(tmp_path):
    """Runs tools/setup with only the basic programs and the given scripts on the PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ["basename", "bash", "cmp", "cp", "dirname", "env", "grep", "id", "mkdir", "readlink", "sort", "true"]:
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
    [command] = (tmp_path / f"{manager}.log").read_text().splitlines()
    assert command.startswith("create ")
    assert "--override-channels --channel conda-forge" in command
    assert set((ROOT / "tools/packages/build.conda").read_text().split()) <= set(command.split())
    assert "install -y" not in (tmp_path / "apt.log").read_text()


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
    assert all(name in result.stderr for name in (ROOT / "tools/packages/build.conda").read_text().split())


def test_a_failed_install_is_tried_again(system, tmp_path):
    assert "could not install" in system(micromamba=CONDA + "; false").stderr
    assert system(micromamba=CONDA).returncode == 0
    assert len((tmp_path / "micromamba.log").read_text().splitlines()) == 2
