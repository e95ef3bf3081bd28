"""Draws the models' speeds from the file that `tools/bench model --json FILE` wrote.

Usage: python -m benchmarks.chart FILE > docs/models.svg
"""

import json
import math
import sys
from pathlib import Path

from .model_cases import CASES, GROUP, OTHERS, speed_of
from .results import Result

LEFT, TOP, ROW, UNIT = 120, 56, 24, 150
COLOURS = {False: "#2f6fb2", True: "#c27a1e"}


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(speeds: dict[str, float]) -> str:
    most = math.ceil(max(speeds.values()))
    width, bottom = LEFT + most * UNIT + 50, TOP + len(speeds) * ROW
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}" font-family="sans-serif" '
        'font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 20, "Speed over the faster of eager PyTorch and torch.compile, fp16"),
        _text(LEFT, 42, "■ tuned on", colour=COLOURS[False]),
        _text(LEFT + 100, 42, "■ not tuned on", colour=COLOURS[True]),
    ]
    for tick in range(most + 1):
        x = LEFT + tick * UNIT
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#222" if tick == 1 else "#ddd"}"/>')
        parts.append(_text(x, bottom + 16, "the peer" if tick == 1 else str(tick), "middle"))
    for row, (name, speed) in enumerate(speeds.items()):
        y, colour = TOP + row * ROW, COLOURS[name in OTHERS]
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{speed * UNIT:.0f}" height="17" fill="{colour}" opacity=".85"/>')
        parts += [_text(LEFT - 8, y + 13, name, "end"), _text(LEFT + speed * UNIT + 5, y + 13, f"{speed:.2f}")]
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    results = [Result(**it) for it in json.loads(Path(sys.argv[1]).read_text())]
    speeds = {it.name.removeprefix(f"{GROUP}/"): speed_of(it) for it in results if it.name in CASES}
    print(draw({name: speed for name, speed in speeds.items() if speed is not None}))


if __name__ == "__main__":
    main()
