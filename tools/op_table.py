"""Prints docs/op-table.md from the output of whole runs of test_verify, one file for each target."""

import argparse
import re
import subprocess
from pathlib import Path

BIN = Path(__file__).resolve().parents[1] / "build" / "bin"
HEAD = """# Ops by target

Each cell counts the [verify programs](testing.md) with that op that match `ref` on that target, and says "of" how many
if some do not. 0 means that none has run there. An op that expands as it is added has no row. The table is generated:

<!-- needs: gpu,slow -->
```sh
for target in cpu gpu sim:sm_80 sim:gfx942; do build/bin/test_verify --target $target > build/$target.log; done
python3 tools/op_table.py build/*.log > build/op-table.md    # then copy it to docs/
```
"""


def lines_of(program: str, *arguments: str) -> list[str]:
    """Nothing, if the program selects nothing."""
    return subprocess.run([BIN / program, *arguments], capture_output=True, text=True, check=False).stdout.splitlines()


def read_run(log: Path) -> tuple[str, dict[str, bool]]:
    """The target, and whether each program passed."""
    text = log.read_text()
    target = re.search(r"^Verifying on (\S+)", text, re.MULTILINE)
    if target is None:
        raise SystemExit(f"{log} is not the output of test_verify")
    return target[1], {name: word == "ok" for word, name in re.findall(r"^(ok|FAILED) +(.+)$", text, re.MULTILINE)}


def cell(programs: set[str], run: dict[str, bool]) -> str:
    passed = [run[name] for name in programs & run.keys()]
    return str(len(passed)) if all(passed) else f"{sum(passed)} of {len(passed)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    runs = dict(read_run(log) for log in parser.parse_args().logs)
    print(HEAD)
    print("| op |", " | ".join(f"`{target}`" for target in runs), "|")
    print("|---" * (len(runs) + 1) + "|")
    for op in lines_of("ingot", "op", "--list"):
        if programs := set(lines_of("test_verify", "--list", "-o", op)):
            print(f"| `{op}` |", " | ".join(cell(programs, run) for run in runs.values()), "|")


if __name__ == "__main__":
    main()
