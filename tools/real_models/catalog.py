"""Where each model's ONNX file comes from, and the inputs that it is run on."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Arrays = dict[str, npt.NDArray[Any]]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot" / "models"


@dataclass(frozen=True)
class Model:
    """It is the published `file` of a repository, or else an export of one of `networks.NETWORKS`."""

    repository: str | None
    inputs: Callable[..., Arrays]
    # The arguments of `inputs` for each run. An export traces the first.
    runs: list[tuple[int, ...]]
    file: str | None = None
    network: str = ""
    axes: dict[str, dict[int, str]] = field(default_factory=dict)
    # Values that are rounding noise, each with the value that its readers get instead.
    replaced: dict[str, str] = field(default_factory=dict)
    more_outputs: tuple[str, ...] = ()
    # The largest difference allowed, over the output's largest magnitude.
    tolerance: float = 1e-4


def _normal(*dims: int) -> npt.NDArray[np.float32]:
    return np.random.default_rng(dims).standard_normal(dims, np.float32)


def _ids(*dims: int, words: int = 1000) -> npt.NDArray[np.int64]:
    return np.random.default_rng(dims).integers(1, words, dims)


def _tokens(batch: int, length: int) -> Arrays:
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": _ids(batch, length), "attention_mask": mask.astype(np.int64)}


def _typed_tokens(batch: int, length: int) -> Arrays:
    return {**_tokens(batch, length), "token_type_ids": _ids(batch, length) % 2}


def _translation(batch: int, length: int, written: int) -> Arrays:
    return {**_tokens(batch, length), "decoder_input_ids": _ids(batch, written)}


def _image(batch: int, height: int, width: int) -> Arrays:
    return {"pixel_values": _normal(batch, 3, height, width)}


def _whisper_step(batch: int, length: int, past: int) -> Arrays:
    """With a past it takes the branch that reuses the encoder's keys and values."""
    frames = 40
    caches = {
        f"past_key_values.{layer}.{side}.{part}": _normal(batch, 6, rows, 64) * np.float32(0.1 * (layer + 1))
        for layer in range(4)
        for side, rows in [("decoder", past), ("encoder", frames if past else 0)]
        for part in ["key", "value"]
    }
    given: Arrays = {"input_ids": _ids(batch, length), "encoder_hidden_states": _normal(batch, frames, 384)}
    return {**given, **caches, "use_cache_branch": np.array([past > 0])}


def _piper(length: int) -> Arrays:
    """The scales are those of the noise, the durations and the durations' noise."""
    scales = np.array([0, 1, 0], np.float32)
    return {"input": _ids(1, length, words=100), "input_lengths": np.array([length]), "scales": scales}


def _kokoro(length: int) -> Arrays:
    ids = np.pad(_ids(1, length, words=26) + 42, [(0, 0), (1, 1)])
    return {"input_ids": ids, "style": _normal(1, 256) * np.float32(0.1), "speed": np.full(1, 1.5, np.float32)}


SEQUENCE = {0: "batch", 1: "length"}
TEXT = {"input_ids": SEQUENCE, "attention_mask": SEQUENCE}
ANY_IMAGE = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
ANY_BATCH = {"pixel_values": {0: "batch"}}
SENTENCES: list[tuple[int, ...]] = [(2, 9), (1, 1), (3, 16)]
PICTURES: list[tuple[int, ...]] = [(2, 64, 96), (1, 120, 88)]
WHISPER = "Xenova/whisper-tiny"
# Two phases in Kokoro's vocoder turn rounding into noise: ONNX Runtime's own waveform changes by over half its size if
# the style does by 1e-6. That of a spectrum is arbitrary in empty bins, and jumps by 2 pi in real ones; the imaginary
# part stands in for it. That of the harmonics adds up to thousands; its steps stand in, and it is compared on its own.
VOCODER = "/decoder/decoder/generator/{}_output_0".format
HARMONICS_PHASE = VOCODER("m_source/l_sin_gen/Transpose_3")
KOKORO_PHASES = {VOCODER("Where_1"): VOCODER("Gather_5"), HARMONICS_PHASE: VOCODER("m_source/l_sin_gen/Sub")}
# Seeded weights predict no pitch. The source is then constant, and the norms after it magnify its rounding errors.
SOURCE = VOCODER("m_source/l_sin_gen/{}").format
KOKORO_VOICED = {**KOKORO_PHASES, HARMONICS_PHASE: SOURCE("Mul"), SOURCE("Mul_6"): SOURCE("Mul_5")}

REAL = {
    "minilm": Model("Xenova/all-MiniLM-L6-v2", _typed_tokens, SENTENCES, file="onnx/model.onnx"),
    "distilbert": Model("distilbert/distilbert-base-uncased", _tokens, SENTENCES, network="distilbert", axes=TEXT),
    "gpt2": Model("openai-community/gpt2", _tokens, SENTENCES, network="gpt2", axes=TEXT),
    "t5-small": Model(
        "google-t5/t5-small",
        _translation,
        [(2, 9, 4), (1, 20, 1), (3, 5, 8)],
        network="t5",
        axes={**TEXT, "decoder_input_ids": {0: "batch", 1: "written"}},
    ),
    "resnet-50": Model("microsoft/resnet-50", _image, [*PICTURES, (1, 224, 224)], network="resnet", axes=ANY_IMAGE),
    "vit": Model("google/vit-base-patch16-224", _image, [(2, 224, 224), (1, 224, 224)], network="vit", axes=ANY_BATCH),
    "dinov2-small": Model(
        "facebook/dinov2-small", _image, [(2, 56, 84), (1, 112, 98)], network="dinov2", axes=ANY_IMAGE
    ),
    "detr": Model("facebook/detr-resnet-50", _image, [(2, 96, 128), (1, 200, 150)], network="detr", axes=ANY_IMAGE),
    "whisper-encoder": Model(
        WHISPER,
        lambda batch: {"input_features": _normal(batch, 80, 3000)},
        [(1,), (2,)],
        file="onnx/encoder_model.onnx",
    ),
    "whisper-decoder": Model(
        WHISPER, _whisper_step, [(1, 4, 0), (1, 1, 4), (2, 1, 9)], file="onnx/decoder_model_merged.onnx"
    ),
    "wav2vec2": Model(
        "facebook/wav2vec2-base-960h",
        lambda batch, samples: {"input_values": _normal(batch, samples)},
        [(2, 3000), (1, 8123)],
        network="wav2vec2",
        axes={"input_values": {0: "batch", 1: "samples"}},
    ),
    # A change in the last bit of their weights moves ONNX Runtime's own waveforms by 1.3e-5 and 5e-4.
    "piper": Model(
        "rhasspy/piper-voices",
        _piper,
        [(9,), (21,)],
        file="en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        tolerance=2e-4,
    ),
    "kokoro": Model(
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        _kokoro,
        [(3,), (7,)],
        file="onnx/model.onnx",
        replaced=KOKORO_PHASES,
        more_outputs=(HARMONICS_PHASE,),
        tolerance=5e-3,
    ),
}

# The same architectures and a few more, with seeded weights. Those that are exported are small.
SEEDED = {
    **{name: replace(model, repository=None) for name, model in REAL.items() if model.network},
    "minilm": Model(None, _typed_tokens, SENTENCES, network="bert", axes={**TEXT, "token_type_ids": SEQUENCE}),
    **{name: REAL[name] for name in ["whisper-encoder", "whisper-decoder", "piper"]},
    "kokoro": replace(REAL["kokoro"], replaced=KOKORO_VOICED, more_outputs=()),
    "mobilenet-v3": Model(None, _image, PICTURES, network="mobilenet", axes=ANY_IMAGE),
    "convnext": Model(None, _image, PICTURES, network="convnext", axes=ANY_IMAGE),
    "swin": Model(None, _image, [(2, 64, 72), (1, 64, 72)], network="swin", axes=ANY_BATCH),
    "detector": Model(None, _image, PICTURES, network="detector", axes=ANY_IMAGE),
    "detector-nms": Model(None, _image, [(1, 64, 96), (1, 120, 88)], network="detector_nms", axes=ANY_IMAGE),
}


def cached(name: str, write: Callable[[Path], None]) -> Path:
    """The file of that name in the cache, which `write` makes if it is not there."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            write(Path(folder) / name)
            (Path(folder) / name).rename(path)
    return path


def fetch(name: str, model: Model) -> Path:
    """Downloads or exports the model, unless that has been done before."""
    if model.file and model.repository:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model.repository, model.file))

    def export(path: Path) -> None:
        from . import networks

        networks.export(model.network, model.repository, model.inputs(*model.runs[0]), model.axes, path)

    return cached(f"{name}{'' if model.repository else '-seeded'}.onnx", export)
