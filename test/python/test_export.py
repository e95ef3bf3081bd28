"""What `ingot read --py` and `--cpp` print builds the same program again."""

import subprocess

import onnx
import pytest

from manual import Reader, furnish
from test_driver import save_onnx, save_text, succeeds

PROGRAMS = {
    "sizes": """symbol t 1 9
        metadata "a \\"key\\"" "two\\x0alines, é"
        x = @param "x" : half[t, n]
        y = multibroadcast{out_lens=[max(n - 2, 0), min(t, 3) * 2 + 1, n / 4 + n % 3, t, n]}(x)
        @return(y as "y", x as "x again")""",
    "literals": f"""a = @literal float[5] {{0.1, -0.0, inf, nan, 1e-42}}
        b = @literal int64[2] {{-9223372036854775808, 9007199254740993}}
        c = @literal bf16[3, 2] {{0.25}}
        d = @literal bool[2] {{1, 0}}
        e = @literal half[40] {{{", ".join(map(str, range(40)))}}}
        f = @literal double[] {{0.1}}
        g = @literal float[0] {{}}
        h = @literal fp8e4m3fn[2] {{1.5, -0.0}}
        @return(a, b, c, d, e, f, g, h)""",
    "attributes": """x = @param "x" : float[1, 1, 6]
        p = pad{pads=[0, 0, 1, 0, 0, 1], value=-inf}(x)
        q = pooling{mode="max", lengths=[2], stride=[2], padding=[0]}(p)
        r = reduce_sum{axes=[2]}(q)
        c = convert{target_type=bf16_type}(r)""",
}
FLOW = """g (bool c, float[n] x) => (float[n] y) {
    y = If(c) <then_branch = a () => (float[n] p) { p = Neg(x) },
               else_branch = b () => (float[n] q) { q = Exp(x) }> }"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The words that name each program to the driver."""
    found = [[save_text(tmp_path_factory.mktemp(name), text)] for name, text in PROGRAMS.items()]
    flow = save_onnx(tmp_path_factory.mktemp("flow") / "m.onnx", FLOW)
    return [*found, [flow], ["--test", "--optimize", "--cpu"]]


def text_of(words):
    return succeeds("read", *words, "--full").removeprefix("# Target: cpu\n")


def test_python(models):
    for words in models:
        names = {}
        exec(succeeds("read", *words, "--py"), names)
        assert str(names["create_program"]()) == text_of(words)


def test_cpp(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = furnish(tmp_path)
    # One compile for all: each file's includes come first, and the rest goes into a namespace.
    includes, bodies, calls = {"#include <iostream>": None}, "", ""
    for i, words in enumerate(models):
        lines = succeeds("read", *words, "--cpp").splitlines()
        includes |= dict.fromkeys(it for it in lines if it.startswith("#include"))
        bodies += "\n".join([f"namespace n{i} {{", *(it for it in lines if it not in includes), "}\n"])
        calls += f"std::cout << n{i}::create_program();"
    code = "\n".join([*includes, bodies, f"int main() {{ {calls} }}"])
    Reader(environment, set()).build_and_run("--cpp", "cpp", code, runs=False)
    printed = subprocess.run(["./example"], env=environment, capture_output=True, text=True, check=True).stdout
    assert printed == "".join(map(text_of, models))


def test_netron(models, tmp_path):
    for words in models:
        succeeds("read", *words, "--netron", "-o", tmp_path / "view.onnx")
        view = onnx.load(tmp_path / "view.onnx")
        onnx.checker.check_model(view)
    [kernel] = [it for it in view.graph.node if it.op_type == "fused"]
    assert "dot" in [it.op_type for it in kernel.attribute[-1].g.node]
