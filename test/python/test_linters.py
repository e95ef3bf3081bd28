"""Which files `tools/lint --since` gives to clang-tidy."""

import pytest

import linters
from programs import run

FILES = {
    ".clang-tidy": "# A comment\nChecks: bugprone-*\n",
    "inner.hpp": "",
    "outer.hpp": '#include "inner.hpp"\n',
    "alone.cpp": "",
    "first.cpp": '#include "outer.hpp"\n',
    "second.cpp": '#include "inner.hpp"\n',
}
ALL = ["alone.cpp", "first.cpp", "second.cpp"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message", "Start"]):
        run("git", "-C", tmp_path, *command)
    monkeypatch.setattr(linters, "ROOT", tmp_path)
    return tmp_path


def chosen(checkout, commit):
    return [path.name for path in linters.sources_to_cover_changes(sorted(checkout.glob("*.cpp")), commit)]


@pytest.mark.parametrize(
    ("additions", "expected"),
    [
        ({}, []),
        ({"alone.cpp": "int x;", "new.cpp": ""}, ["alone.cpp", "new.cpp"]),
        ({"inner.hpp": "int x;"}, ["first.cpp"]),
        ({"inner.hpp": "int x;", "second.cpp": "int y;"}, ["second.cpp"]),
        ({"outer.hpp": "int x;", "second.cpp": "int y;"}, ["second.cpp", "first.cpp"]),
        ({".clang-tidy": "# Another comment\n"}, ["alone.cpp"]),
        ({".clang-tidy": "WarningsAsErrors: '*'\n"}, ALL),
    ],
)
def test_every_changed_file_is_reached(checkout, additions, expected):
    for name, text in additions.items():
        (checkout / name).write_text(FILES.get(name, "") + text)
    assert chosen(checkout, "HEAD") == expected


def test_an_unknown_commit_means_every_file(checkout):
    assert chosen(checkout, "1" * 40) == ALL
