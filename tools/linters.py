"""Runs the linters for tools/lint. A C++ file that passed clang-tidy is not checked again until its inputs change."""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_TOOLS = Path(sys.executable).parent
INCLUDE = re.compile(rb'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)


def files_from_git(command: str, *arguments: str) -> list[Path]:
    listing = subprocess.run(["git", command, "-z", *arguments], cwd=ROOT, check=True, capture_output=True, text=True)
    return [ROOT / name for name in sorted(set(listing.stdout.split("\0"))) if (ROOT / name).is_file()]


def project_files() -> list[Path]:
    return files_from_git("ls-files", "--cached", "--others", "--exclude-standard")


def is_script(path: Path, suffix: str, interpreter: bytes) -> bool:
    first_line = path.read_bytes().partition(b"\n")[0]
    return path.suffix == suffix or (first_line.startswith(b"#!") and interpreter in first_line)


def run(command: list[str | Path], files: list[Path]) -> bool:
    """Runs a linter on the files, if there are any, and shows its output if it fails."""
    if not files:
        return True
    result = subprocess.run([*command, *files], cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


@functools.cache
def included_by(path: Path) -> list[Path]:
    """The project's headers that a file names."""
    names = [name.decode() for name in INCLUDE.findall(path.read_bytes())]
    candidates = [folder / name for name in names for folder in (path.parent, ROOT, ROOT / "include")]
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def inputs_of(source: Path) -> set[Path]:
    """A source, the project's headers that it reaches, and the settings that apply to it."""
    found = {source}
    waiting = [source]
    while waiting:
        fresh = set(included_by(waiting.pop())) - found
        found |= fresh
        waiting += fresh
    settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    return found | {path for path in settings if path.is_file()}


def sources_to_cover_changes(sources: list[Path], commit: str) -> list[Path]:
    """The sources that changed since the commit, and for each changed header one that includes it."""
    compare_settings = ["git", "diff", "--quiet", "--ignore-matching-lines=^#", commit, "--", "*.clang-tidy"]
    if subprocess.run(compare_settings, cwd=ROOT, capture_output=True, check=False).returncode != 0:
        print(f"This clone lacks {commit}, or clang-tidy's settings have changed since: it checks every file.")
        return sources
    changed = {
        *files_from_git("diff", "--name-only", commit, "--"),
        *files_from_git("ls-files", "--others", "--exclude-standard"),
    }
    chosen = []
    for source in sorted(sources, key=lambda source: source not in changed):
        if covered := changed & inputs_of(source):
            chosen.append(source)
            changed -= covered
    return chosen


def fingerprint(source: Path, settings: str) -> str:
    """The same in any clone, so that all share one record of what passed."""
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    for path in sorted(inputs_of(source)):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def clang_tidy(sources: list[Path], cache: Path) -> bool:
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    version = subprocess.run(["clang-tidy-22", "--version"], check=True, capture_output=True, text=True).stdout
    cache.mkdir(parents=True, exist_ok=True)

    def check(source: Path) -> bool:
        passed = cache / fingerprint(source, version + commands.get(source, ""))
        if not passed.exists() and run(["clang-tidy-22", "-p", "build", "--quiet"], [source]):
            passed.touch()
        return passed.exists()

    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        return all(list(pool.map(check, sources)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="the folder that records which files passed")
    parser.add_argument("--since", metavar="COMMIT", help="limits clang-tidy to the files that changed since then")
    parser.add_argument("files", nargs="*", type=Path, help="all of the project's, if none are given")
    arguments = parser.parse_args()
    files = [path.resolve() for path in arguments.files] or project_files()
    if strays := [str(path) for path in files if not path.is_file()]:
        parser.error(f"not a file: {', '.join(strays)}")

    cpp = [path for path in files if path.suffix in (".cpp", ".hpp", ".c", ".h")]
    sources = [path for path in cpp if path.suffix == ".cpp"]
    if arguments.since:
        sources = sources_to_cover_changes(sources, arguments.since)
    python = [path for path in files if is_script(path, ".py", b"python") or path.suffix == ".pyi"]
    python_source = [path for path in python if not path.is_relative_to(ROOT / "test")]
    scripts = [path for path in files if is_script(path, ".sh", b"bash")]
    results = {
        "clang-format": run(["clang-format-22", "--dry-run", "--Werror"], cpp),
        "ruff check": run([PYTHON_TOOLS / "ruff", "check"], python),
        "ruff format": run([PYTHON_TOOLS / "ruff", "format", "--diff"], python),
        "mypy": run([PYTHON_TOOLS / "mypy"], python_source),
        "shellcheck": run(["shellcheck", "--external-sources", "--source-path=SCRIPTDIR"], scripts),
        "clang-tidy": clang_tidy(sources, arguments.cache),
    }
    for name, passed in results.items():
        print(f"{name}: {'clean' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
