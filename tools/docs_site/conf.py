"""Sphinx's settings."""

import builtins
import re
from typing import Any

from sphinx.addnodes import pending_xref
from sphinx.domains.c import CDomain
from sphinx.domains.cpp import CPPDomain

import ingot

project = "Ingot"
html_title = f"Ingot {ingot.__version__}"
html_theme = "furo"
html_copy_source = html_show_copyright = False
html_static_path, html_css_files = ["static"], ["site.css"]
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc"]

default_role = "literal"
myst_heading_anchors = 4
autodoc_member_order = "bysource"

breathe_projects = {"cpp": "doxygen/cpp/xml", "c": "doxygen/c/xml"}
breathe_domain_by_extension = {"h": "c"}
breathe_show_include = False
# Each header opens its namespace again, and Sphinx parses no `requires` expression.
suppress_warnings = ["duplicate_declaration.cpp", "source_code_parser.cpp"]
exclude_patterns = ["doxygen"]
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"


def quote_as_markdown(app: object, kind: str, name: str, it: object, options: object, lines: list[str]) -> None:
    """Docstrings put code in single backquotes, also right beside a letter, where reStructuredText would not see it."""
    lines[:] = [re.sub(r"(`[^`]+`)(\w?)", lambda it: f"{it[1]}\\ {it[2]}" if it[2] else it[1], line) for line in lines]


def hide_native_constructor(
    app: object, kind: str, name: str, it: object, options: object, signature: str | None, result: object
) -> tuple[str, None] | None:
    return ("", None) if kind == "class" and re.search(r"\b_native\.", signature or "") else None


def keep_builtins_unlinked(app: object, page: Any) -> None:
    """The type `bytes` would otherwise link to any attribute of that name."""
    for link in page.findall(pending_xref):
        if link.get("refdomain") == "py" and hasattr(builtins, link["reftarget"]):
            link.attributes.pop("refspecific", None)


def without_parameters(domain: Any) -> type:
    """A language's index of names, less those of parameters, which would crowd the search's results."""

    def get_objects(self: object) -> list[Any]:
        return [it for it in domain.get_objects(self) if not it[2].endswith("Param")]

    return type(domain.__name__, (domain,), {"get_objects": get_objects})


def setup(app: Any) -> None:
    for domain in (CDomain, CPPDomain):
        app.add_domain(without_parameters(domain), override=True)
    app.connect("doctree-read", keep_builtins_unlinked)
    app.connect("autodoc-process-signature", hide_native_constructor)
    app.connect("autodoc-process-docstring", quote_as_markdown)
