"""Ingot as an execution provider of ONNX Runtime."""

import os
import threading
from pathlib import Path
from typing import Any

from . import _native
from ._native import Error

_registering = threading.Lock()


def get_ep_name() -> str:
    """The `ep_name` of Ingot's entries in `onnxruntime.get_ep_devices()`."""
    return "IngotExecutionProvider"


def get_library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library`."""
    path = Path(_native.__file__).parent / "lib" / "libingot_onnxruntime.so"
    if not path.exists():
        raise Error("this Ingot was built without ONNX Runtime's headers, so it has no provider; see its manual")
    return str(path.resolve())


def get_devices() -> dict[str, Any]:
    """Registers the provider, unless that is done, and gives its devices by their names: the GPUs, and then "cpu"."""
    import onnxruntime

    def registered() -> dict[str, Any]:
        return {it.ep_metadata["device"]: it for it in onnxruntime.get_ep_devices() if it.ep_name == get_ep_name()}

    with _registering:
        if not registered():
            onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
        return registered()


def InferenceSession(
    model: str | bytes | os.PathLike[str], sess_options: Any = None, *, device: str | None = None, **options: object
) -> Any:
    """ONNX Runtime's session, on Ingot's `device`: "cpu", "cuda:1", and so on, or else the first GPU if there is one.

    The other keywords are provider options, such as `precision="fp16"`. The provider is added to `sess_options`.
    """
    import onnxruntime

    devices = get_devices()
    name = next(iter(devices)) if device is None else f"{device}:0" if device in ("cuda", "hip") else device
    if name not in devices:
        raise Error(f"there is no device {device!r}; Ingot offers {', '.join(devices)}")
    settings = onnxruntime.SessionOptions() if sess_options is None else sess_options
    texts = {key: ",".join(it) if isinstance(it, list | tuple) else str(it) for key, it in options.items()}
    settings.add_provider_for_devices([devices[name]], texts)
    # Its default is to print a provider's error, and to start again on its own CPU provider.
    return onnxruntime.InferenceSession(model, settings, enable_fallback=False)
