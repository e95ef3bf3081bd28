"""The GPUs that Ingot sees."""

from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Gpu:
    """A `device` such as "cuda:1", the card's `name`, and the `target` that it gets, if Ingot compiles for its chip."""

    device: str
    name: str
    target: str | None


@dataclass(frozen=True)
class GpuReport:
    """It is true if Ingot can use a GPU. `problems` says why "cuda" or "hip" has none, or a device has no target."""

    found: list[Gpu]
    problems: dict[str, str]

    def __bool__(self) -> bool:
        return any(it.target for it in self.found)

    def __str__(self) -> str:
        lines = {it.device: f"{it.name}: {it.target or self.problems[it.device]}" for it in self.found}
        return "\n".join(f"{where}: {text}" for where, text in sorted((self.problems | lines).items()))


def find_gpus() -> GpuReport:
    """Which GPUs Ingot sees, and why not. It opens each of them, as a call would."""
    found, problems = _native.find_gpus()
    return GpuReport([Gpu(device, name, target or None) for device, name, target in found], problems)
