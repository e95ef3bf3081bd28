"""The written pages, as Sphinx needs them. The README is the first, and its tables give the navigation."""

import os
import re
import shutil
from pathlib import Path

# Code comes first, so that nothing in it is taken for a link.
LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?!https?:)(?P<path>[^)#]+)", re.DOTALL)


def pages_in(root: Path) -> list[Path]:
    return [*sorted(root.glob("*.md")), *sorted((root / "docs").rglob("*.md"))]


def gather(root: Path, source: Path) -> None:
    """Copies the pages and pictures to `source`, with a page for each source file or folder that they link to."""
    for page in pages_in(root):
        text = _with_links_for_site(page, root, source).replace("```ingot\n", "```text\n")
        if page == root / "README.md":
            text += navigation(text, [it.relative_to(root).as_posix() for it in pages_in(root) if it != page])
        _write(source / _on_site(page, root), text)


def navigation(readme: str, pages: list[str]) -> str:
    """A group for each heading under "Manual", with the pages that its table links to, and one for any others."""
    left = dict.fromkeys(pages)
    groups: dict[str, dict[str, str]] = {}
    for section in readme.partition("\n## Manual\n")[2].split("\n### ")[1:]:
        caption, _, table = section.partition("\n")
        titled = re.findall(r"\[([^]]+)\]\(([^)#]+\.md)\)", table)
        groups[caption] = {page: f"{title} <{page}>" for title, page in titled if left.pop(page, "taken") is None}
    groups["More"] = {page: page for page in left}
    return "".join(
        f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n" + "\n".join(entries.values()) + "\n```\n"
        for caption, entries in groups.items()
        if entries
    )


def _on_site(page: Path, root: Path) -> Path:
    return Path("index.md") if page == root / "README.md" else page.relative_to(root)


def _with_links_for_site(page: Path, root: Path, source: Path) -> str:
    def follow(link: re.Match[str]) -> str:
        target = (page.parent / (link["path"] or "")).resolve()
        # Sphinx reports a link to nothing.
        if not link["path"] or not target.exists():
            return link[0]
        copy = source / _on_site(target, root)
        if target.suffix in (".svg", ".png"):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(target, copy)
        elif target not in pages_in(root):
            copy = source / "source" / f"{target.relative_to(root)}.md"
            _write(copy, _listing(target, root))
        return "](" + os.path.relpath(copy, (source / page.relative_to(root)).parent)

    return LINK.sub(follow, page.read_text())


def _listing(target: Path, root: Path) -> str:
    languages = {".c": "c", ".cpp": "cpp", ".h": "c", ".hpp": "cpp", ".proto": "protobuf", ".py": "python"}
    text = f"---\norphan: true\nnosearch: true\n---\n\n# {target.relative_to(root)}\n"
    for file in sorted(it for it in target.iterdir() if it.is_file()) if target.is_dir() else [target]:
        language = "cmake" if file.name == "CMakeLists.txt" else languages.get(file.suffix, "text")
        text += "" if file == target else f"\n## {file.name}\n"
        text += f"\n`````{language}\n{file.read_text()}`````\n"
    return text


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
