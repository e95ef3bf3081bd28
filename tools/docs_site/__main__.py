"""Gathers the pages and the reference in a scratch folder, runs Sphinx on that, and checks the result's links."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from . import links, pages, reference

HERE = Path(__file__).resolve().parent


def build(site: Path) -> bool:
    with tempfile.TemporaryDirectory(prefix="ingot-site-") as scratch:
        source, made = Path(scratch) / "source", Path(scratch) / "html"
        pages.gather(HERE.parents[1], source)
        reference.write(HERE.parents[1], source)
        shutil.copy(HERE / "conf.py", source)
        shutil.copytree(HERE / "static", source / "static")
        flags = ["--quiet", "--fail-on-warning", "--doctree-dir", f"{scratch}/doctrees"]
        is_clean = build_main([*flags, str(source), str(made)]) == 0
        broken = links.broken_in(made)
        shutil.copytree(made, site, dirs_exist_ok=True)
    for link in broken:
        print(f"broken link: {link}", file=sys.stderr)
    return is_clean and not broken


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/site", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the site goes; other files there stay")
    site = parser.parse_args().folder
    if not build(site):
        return 1
    print(f"Open {site.resolve() / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
