"""Checks the links within a built site. Those to other sites are not followed."""

import functools
import html
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit


def broken_in(site: Path) -> list[str]:
    """Each link or picture whose file is not in the site, or has no such anchor."""

    @functools.cache
    def anchors_of(file: Path) -> set[str]:
        return {html.unescape(it) for it in re.findall(r'\sid="([^"]*)"', file.read_text())}

    @functools.cache
    def leads_somewhere(folder: Path, path: str, anchor: str) -> bool:
        file = (folder / unquote(path)).resolve()
        return file.is_relative_to(site.resolve()) and file.is_file() and (not anchor or anchor in anchors_of(file))

    broken = []
    for page in sorted(site.rglob("*.html")):
        for link in dict.fromkeys(re.findall(r'<\w[^<>]*\s(?:href|src)="([^"]*)"', page.read_text())):
            url = urlsplit(html.unescape(link))
            if not url.scheme and not leads_somewhere(page.parent, url.path or page.name, unquote(url.fragment)):
                broken.append(f"{page.relative_to(site)}: {link}")
    return broken
