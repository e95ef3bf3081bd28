"""Every example in the README and under docs/ runs, and every link leads somewhere."""

import re

import pytest

from conftest import why_no_gpu
from manual import ROOT, Reader, blocks_of, check_form, furnish

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def cases():
    for page in PAGES:
        yield pytest.param(page, set(), id=page.name)
        if any("slow" in block.needs for block in blocks_of(page)):
            yield pytest.param(page, {"slow"}, id=f"{page.name}-slow", marks=pytest.mark.slow)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    def follow_page(page, available):
        blocks = blocks_of(page)
        assert 2 * len(blocks) == len(re.findall(r"^ *```", page.read_text(), re.MULTILINE)), "a fence is malformed"
        for block in blocks:
            check_form(block)
        Reader(environment, available | (set() if why_no_gpu() else {"gpu"})).follow(blocks)

    monkeypatch.chdir(tmp_path)
    environment = furnish(tmp_path)
    return follow_page


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(("page", "available"), list(cases()))
def test_its_examples_run(follow, page, available):
    follow(page, available)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\ningot run absent.onnx\ningot targets\n```",
        "```sh\ningot targets  # exits with 1\n```",
        "```python\nassert 1 == 2\n```",
        "```c\nint main(void) { return 3; }\n```",
        "```\nunnamed\n```",
        "<!-- from: CMakeLists.txt -->\n```cmake\nproject(other)\n```",
    ],
)
def test_a_wrong_example_is_caught(follow, tmp_path, text):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        follow(tmp_path / "page.md", set())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            found = page.parent / path if path else page
            if not found.exists() or (anchor and anchor not in anchors_of(found)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
