"""How the importer and the passes grow with a model: `python -m benchmarks.scaling [--target T]`."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DRIVER = Path(__file__).resolve().parents[2] / "build/bin/ingot"
NODES_IN_A_LAYER = 10


class Usage(NamedTuple):
    processor_seconds: float
    peak_bytes: int


def write_layers(path: Path, layers: int, width: int) -> int:
    """Writes layers of gated products, with external weights, and gives the bytes of those."""
    weights = np.random.default_rng(0).standard_normal((width, width), np.float32) / np.float32(width)
    nodes, tensors = [], [numpy_helper.from_array(np.array([0, -1]), "dims")]
    with path.with_suffix(".data").open("wb") as data:
        for i in range(layers):
            for name in (f"u{i}", f"v{i}", f"w{i}"):
                weights[0, 0] = len(tensors) / (3 * layers * width)
                tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=weights.shape)
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value=path.with_suffix(".data").name)
                tensor.external_data.add(key="offset", value=str(data.tell()))
                tensor.external_data.add(key="length", value=str(weights.nbytes))
                tensors.append(tensor)
                weights.tofile(data)
            steps = [
                ("Softmax", "x", "n"),
                ("MatMul", "n u", "a"),
                ("MatMul", "n v", "b"),
                ("Sigmoid", "a", "g"),
                ("Mul", "g b", "h"),
                ("Transpose", "w", "t"),
                ("MatMul", "h t", "p"),
                ("Add", "p x", "s"),
                ("Tanh", "s", "y"),
            ]
            nodes += [helper.make_node(op, [f"{x}{i}" for x in xs.split()], [f"{y}{i}"]) for op, xs, y in steps]
            nodes.append(helper.make_node("Reshape", [f"y{i}", "dims"], [f"x{i + 1}"]))
        size = data.tell()
    first, last = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["rows", width]) for i in (0, layers))
    graph = helper.make_graph(nodes, "layers", [first], [last], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return size


def usage_of(*arguments: str | Path) -> Usage:
    """What one command of the driver took. A child's peak starts at its parent's size, so a small process starts it."""
    starter = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)\n"
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
    )
    seconds, kibibytes = subprocess.check_output([sys.executable, "-S", "-c", starter, DRIVER, *arguments]).split()
    return Usage(float(seconds), int(kibibytes) * 1024)


def peak_bytes(path: Path, target: str) -> int:
    """The most memory in use from the file to the first result, the file's own mapped pages included."""
    return usage_of("run", path, "--target", target, "--dim-param", "@rows", "1").peak_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    target = parser.parse_args().target
    with tempfile.TemporaryDirectory() as folder:
        path, seconds = Path(folder) / "layers.onnx", []
        for nodes in (10_000, 100_000):
            write_layers(path, nodes // NODES_IN_A_LAYER, 16)
            usage = usage_of("read", path, "--optimize", "--target", target)
            seconds.append(usage.processor_seconds)
            print(
                f"import and passes, {nodes} nodes: {seconds[-1]:.2f} s, {seconds[-1] / seconds[0]:.1f} times the first"
            )
        size = write_layers(path, 60, 2048)
        print(f"a model of {size / 1e9:.2f} GB peaks at {peak_bytes(path, target) / size:.2f} times its size")


if __name__ == "__main__":
    main()
