"""The manual as a site."""

import re
import subprocess
import sys

import ingot
from docs_site import links, pages
from manual import BUILD, ROOT


def test_the_site_builds_with_sound_links_and_its_search_has_the_reference(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'tools'}:{BUILD / 'python'}")
    result = subprocess.run([sys.executable, "-m", "docs_site", tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    index = (tmp_path / "searchindex.js").read_text()
    c_functions = re.findall(r"\b(ingot_\w+)\(", (ROOT / "include/ingot/ingot.h").read_text())
    python_calls = [it for it in ingot.__all__ if getattr(getattr(ingot, it), "__name__", None) == it]
    assert [it for it in [*c_functions, *python_calls] if f'"{it}"' not in index] == []
    assert "ingot::module::add_instruction" in index


def test_the_readme_gives_each_page_a_place():
    others = [it.relative_to(ROOT).as_posix() for it in pages.pages_in(ROOT) if it != ROOT / "README.md"]
    assert "More" not in pages.navigation((ROOT / "README.md").read_text(), others)
    assert ":caption: More\n\nnew.md" in pages.navigation((ROOT / "README.md").read_text(), [*others, "new.md"])


def test_broken_links_are_found(tmp_path):
    targets = ["b.html#here", "#top", "https://example.com/", "b.html#gone", "gone.html", "../outside.html"]
    (tmp_path / "a.html").write_text('<p id="top">' + "".join(f'<a href="{it}">' for it in targets))
    (tmp_path / "b.html").write_text('<p id="here">')
    assert links.broken_in(tmp_path) == [f"a.html: {it}" for it in targets[3:]]
