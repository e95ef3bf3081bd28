"""Whole models against ONNX Runtime. `tools/models` runs all that have real weights."""

import pytest

from real_models.catalog import REAL, SEEDED, fetch
from real_models.compare import compare


def check(name, target, seeded):
    model = (SEEDED if seeded else REAL)[name]
    try:
        fetch(name, model)
    except OSError as reason:
        pytest.skip(f"cannot fetch {model.repository}: {reason}")
    outcome = compare(name, target, seeded)
    assert outcome.agrees, outcome


@pytest.mark.parametrize("name", ["minilm", "whisper-decoder", "piper"])
def test_a_small_model_with_real_weights(name):
    check(name, "cpu", seeded=False)


@pytest.mark.parametrize("name", SEEDED)
@pytest.mark.parametrize(
    "target", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("gpu", marks=pytest.mark.gpu)]
)
def test_an_architecture_with_seeded_weights(name, target):
    check(name, target, seeded=True)
