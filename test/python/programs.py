"""Running the programs that the build makes, and others."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"


def attempt(*command, cwd=None, env=None, **more):
    """`env` is added to this process's environment; None removes a variable."""
    variables = {name: str(text) for name, text in {**os.environ, **(env or {})}.items() if text is not None}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True, check=False, **more
    )


def run(*command, **settings):
    result = attempt(*command, **settings)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


def build_setting(name):
    """A variable of the build's CMake cache."""
    lines = (BUILD / "CMakeCache.txt").read_text().splitlines()
    return next((line.partition("=")[2] for line in lines if line.startswith(f"{name}:")), "")


def loaded_libraries(program, **settings):
    """The path of each shared library that a program would load, by name."""
    lines = [line.split() for line in run("ldd", program, **settings).splitlines() if "=>" in line]
    return {words[0]: Path(words[2]).resolve() for words in lines}
