"""Measuring what it costs to convert a model to lower precision."""

import sys

from . import _native
from ._executable import ConversionResult, Executable
from ._native import CompileOptions, Error
from ._options import Options


def report_conversion(
    converted: Executable, source: _native.Program, options: Options[CompileOptions], precision: str | None
) -> None:
    """If there are samples, measures the errors on them, prints those, and keeps them in `converted`."""
    if not options.changed() >= {"precision", "calibration"}:
        return
    # A tied output would overwrite the samples.
    plain = options.without("tie", "exhaustive_tune")
    measured = (
        source.compile(converted.target, plain).on_device(converted.device) if converted.ties else converted._native
    )
    try:
        _native.Session(measured, measured.device, _native.SessionGroup())
    except Error:
        measured = source.compile("cpu", plain)
    original = source.compile(measured.target, options.only(["use_cache"])).on_device(measured.device)
    figures = options.native.conversion_errors(original, measured)
    converted.conversion_errors = [
        ConversionResult(output.name, *each) for output, each in zip(converted.outputs, figures, strict=True)
    ]
    for each in converted.conversion_errors:
        print(f"ingot: {precision} against the original on {measured.target}: {each}", file=sys.stderr)
