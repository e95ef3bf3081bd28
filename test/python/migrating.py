"""Ties each row of the tables in docs/migrating.md to a test, by the text of its first cell."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def row(*first_cells):
    """Marks a test as the one for these rows."""

    def mark(test):
        test.rows = first_cells
        return test

    return mark


def rows_of(page):
    """The first cell of each row below a table's heading, without its backquotes."""
    bodies = re.findall(r"^\|[-|]+\n((?:\|.*\n)+)", page, re.MULTILINE)
    return [line.split(" | ")[0][2:].replace("`", "") for body in bodies for line in body.splitlines()]


def rows_tested_in_python(*modules):
    tests = [test for it in modules for name, test in vars(it).items() if name.startswith("test_")]
    return {name for test in tests for name in getattr(test, "rows", ())}


def rows_tested_in_cpp():
    """Those of the doctest cases that are named `migrating: FIRST CELL`."""
    sources = "".join(it.read_text() for it in (ROOT / "test").rglob("*.cpp"))
    return {it.replace('\\"', '"') for it in re.findall(r'^TEST_CASE\("migrating: (.*)"\)', sources, re.MULTILINE)}
