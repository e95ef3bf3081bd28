"""Reads the examples of a page of the manual, and runs them. docs/testing.md says what they may rely on."""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

import ingot
from api_models import sample, serialize

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
LANGUAGES = ("sh", "python", "cpp", "c", "cmake", "ingot", "text")
# These are what is running the tests, and they would start them again.
RUNNING_ALREADY = ("build", "lint", "setup", "site", "test")

FENCE = re.compile(r"(?:^ *<!-- ([a-z ]+): (\S+) -->\n)?^( *)```(\S*)\n(.*?)^\3```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    marks: dict[str, str]

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def needs(self):
        return set(self.marks["needs"].split(",")) if "needs" in self.marks else set()

    @property
    def is_elsewhere(self):
        return "from" in self.marks or "tested by" in self.marks


def blocks_of(page):
    text = page.read_text()
    return [
        Block(
            page, text.count("\n", 0, it.start(5)) + 1, it[4], textwrap.dedent(it[5]), {it[1]: it[2]} if it[1] else {}
        )
        for it in FENCE.finditer(text)
    ]


def check_form(block):
    assert block.language in LANGUAGES, f"{block}: name the block's language, one of {LANGUAGES}"
    assert block.language != "cmake" or block.is_elsewhere, f"{block}: say which tested file this is from"
    for mark, value in block.marks.items():
        assert mark in ("from", "tested by", "needs"), f"{block}: there is no mark '{mark}'"
        assert block.needs <= {"gpu", "slow"}, f"{block}: it cannot need {value}"
        assert mark == "needs" or (ROOT / value).is_file(), f"{block}: there is no file {value}"
    if "from" in block.marks:
        excerpt, source = ("".join(it.split()) for it in (block.code, (ROOT / block.marks["from"]).read_text()))
        assert excerpt in source, f"{block}: this is no longer in {block.marks['from']}"


def furnish(folder):
    """Gives the folder the files that examples may use, and returns the environment for their commands."""
    shapes = {"w1": (24, 32), "b1": (32,), "w2": (32, 16)}
    weights = [(name, np.random.default_rng(0).standard_normal(dims, np.float32) / 4) for name, dims in shapes.items()]
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["product"], name="up"),
        helper.make_node("Add", ["product", "b1"], ["biased"], name="bias"),
        helper.make_node("Relu", ["biased"], ["hidden"], name="activate"),
        helper.make_node("MatMul", ["hidden", "w2"], ["y"], name="down"),
    ]
    (folder / "model.onnx").write_bytes(serialize(nodes, [("x", TensorProto.FLOAT, ["batch", 24])], ["y"], weights))
    np.save(folder / "x.npy", sample(8))
    for name in ("build", "docs", "examples", "include", "test", "pyproject.toml"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "tools").mkdir()
    for tool in (ROOT / "tools").iterdir():
        if tool.name == "ingot":
            (folder / "tools/ingot").symlink_to(BUILD / "bin/ingot")
        elif tool.is_dir():
            (folder / "tools" / tool.name).symlink_to(tool)
        else:
            command = "true" if tool.name in RUNNING_ALREADY else f'exec "{tool}" "$@"'
            (folder / "tools" / tool.name).write_text(f"#!/bin/sh\n{command}\n")
            (folder / "tools" / tool.name).chmod(0o755)
    path = os.pathsep.join([str(BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "PYTHONPATH": str(BUILD / "python"), "LD_LIBRARY_PATH": str(BUILD / "lib")}


def cmake_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


class Reader:
    """Follows one page, in the current folder. A block that needs what is not `available` is only compiled."""

    def __init__(self, environment, available):
        self.environment = environment
        self.available = available
        self.namespace = {"__name__": "__main__"}
        self.declarations, self.statements = [], []

    def follow(self, blocks):
        blocks = [it for it in blocks if not it.is_elsewhere and it.language != "text"]
        for block in blocks:
            getattr(self, block.language)(block, block.needs <= self.available)
        if self.declarations or self.statements:
            parts = [
                "#include <ingot/ingot.hpp>",
                "#include <iostream>",
                *self.declarations,
                "int main() {",
                *self.statements,
                "}",
            ]
            self.build_and_run(blocks[0].page.name, "cpp", "\n".join(parts), runs=True)

    def command(self, place, *arguments):
        result = subprocess.run(arguments, env=self.environment, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{place}:\n{result.stdout[-2000:]}{result.stderr[-4000:]}"

    def sh(self, block, runs):
        expecting = r'status=0; \1 || status=$?; test "$status" = \2'
        script = re.sub(r"^(.*?)\s+# exits with (\d+).*$", expecting, block.code, flags=re.MULTILINE)
        self.command(block, "bash", "-exo" if runs else "-no", "pipefail", "-c", script)

    def python(self, block, runs):
        code = compile("\n" * (block.line - 1) + block.code, block.page, "exec")
        if runs:
            exec(code, self.namespace)

    def ingot(self, block, runs):
        ingot.parse_text(block.code)

    def c(self, block, runs):
        self.build_and_run(block, "c", block.code, runs)

    def cpp(self, block, runs):
        code = f'#line {block.line} "{block.page}"\n{block.code}'
        if "int main(" in code:
            self.build_and_run(block, "cpp", code, runs)
        elif block.code.startswith("#include"):
            self.declarations.append(code)
        else:
            self.statements.append(f"if ({int(runs)}) {{\n{code}}}" if block.marks else code)

    def build_and_run(self, place, language, code, runs):
        Path(f"example.{language}").write_text(code)
        is_c = language == "c"
        compiler = [cmake_setting(f"CMAKE_{'C' if is_c else 'CXX'}_COMPILER"), "-std=c11" if is_c else "-std=c++20"]
        libraries = [*BUILD.glob("**/libingot_verify.*"), f"-L{BUILD / 'lib'}", "-lingot", "-lingot_runtime"]
        flags = [f"-I{ROOT / 'include'}", "-fuse-ld=lld", "-o", "example"]
        self.command(place, *compiler, *flags, f"example.{language}", *libraries)
        if runs:
            self.command(place, "./example")
