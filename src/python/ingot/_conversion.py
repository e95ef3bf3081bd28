"""Converting a model to lower precision, and measuring what that costs."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _checks, _native
from ._call import Call
from ._executable import ConversionResult, Executable
from ._native import Error


class Conversion:
    """The arguments of `Program.compile` that say how a model is converted."""

    def __init__(
        self,
        precision: str | None = None,
        keep_fp32: Iterable[str] | None = None,
        calibration: Iterable[Mapping[str, Any]] | None = None,
        weight_group_size: int = 32,
    ) -> None:
        self._precision = "fp32" if precision is None else _checks.instance(precision, str, "precision", "a string")
        if isinstance(keep_fp32, str) or not isinstance(keep_fp32, Iterable | None):
            raise Error(f"keep_fp32 must be a list of globs, not {keep_fp32!r}")
        globs = [_checks.instance(glob, str, "each of keep_fp32", "a glob") for glob in keep_fp32 or ()]
        if isinstance(calibration, Mapping):
            calibration = [calibration]
        if not isinstance(calibration, Iterable | None):
            raise Error(f"calibration must be a list of samples, not {type(calibration).__name__}")
        samples = [_copied(sample) for sample in (() if calibration is None else calibration)]
        call = Call("cpu", None, (), None)
        views = [{name: call.view(x, name) for name, x in sample.items()} for sample in samples]
        self._has_samples = bool(samples)
        group = _checks.size(weight_group_size, "weight_group_size")
        self.native = _native.make_conversion(self._precision.split("+"), globs, views, group)

    def report(self, converted: Executable, source: _native.Program) -> None:
        """If there are samples, measures the errors on them, prints those, and keeps them in `converted`."""
        if not self._has_samples or self._precision == "fp32":
            return
        # A tied output would overwrite the samples.
        measured = (
            source.compile(converted.target, self.native, False, False, True, {}).on_device(converted.device)
            if converted.ties
            else converted._native
        )
        try:
            _native.Session(measured, measured.device, _native.SessionGroup())
        except Error:
            measured = source.compile("cpu", self.native, False, False, True, {})
        original = source.compile(measured.target, Conversion().native, False, False, True, {})
        original = original.on_device(measured.device)
        figures = self.native.errors(original, measured)
        converted.conversion_errors = [
            ConversionResult(output.name, *each) for output, each in zip(converted.outputs, figures, strict=True)
        ]
        for each in converted.conversion_errors:
            print(f"ingot: {self._precision} against the original on {measured.target}: {each}", file=sys.stderr)


def _copied(sample: Mapping[str, Any]) -> dict[str, Any]:
    """A loader may hand out one buffer again and again, and its tensors may be on a GPU."""
    copies = {}
    for name, x in _checks.by_name(sample, "each calibration sample").items():
        try:
            copies[name] = x.detach().to("cpu", copy=True) if hasattr(x, "detach") else np.array(x)
        except (TypeError, ValueError) as reason:
            raise Error(f"the calibration input '{name}' must be an array on the host: {reason}") from None
    return copies
