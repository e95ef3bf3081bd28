"""A pytest plug-in that collects the fuzzers' seeds: each test stops at the first model or text that it would read."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pytest

import ingot

LARGEST = 8192


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", type=Path, help="the folder for the seeds, in which each reader gets a folder")


def keep(folder: Path, contents: bytes) -> None:
    if len(contents) <= LARGEST:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha256(contents).hexdigest()[:16]).write_bytes(contents)


def recorder(seeds: Path, parse_onnx: Callable[..., Any]) -> Callable[..., NoReturn]:
    def record(source: object, *_: object, **__: object) -> NoReturn:
        if isinstance(source, bytes) and len(source) <= LARGEST:
            keep(seeds / "onnx", source)
            try:
                keep(seeds / "text", str(parse_onnx(source)).encode())
            except ingot.Error:
                pytest.skip("a seed for the importer alone")
        pytest.skip("a seed")

    return record


def pytest_configure(config: pytest.Config) -> None:
    seeds = config.getoption("seeds")
    vars(ingot)["parse_onnx"] = recorder(seeds, ingot.parse_onnx)
    for dtype in ("?", "<i2", ">f4", "<f8", "V2"):
        for array in (np.zeros((), dtype), np.zeros((2, 0), dtype), np.zeros((2, 3, 2), dtype, order="F")):
            file = io.BytesIO()
            np.save(file, array)
            keep(seeds / "npy", file.getvalue())
