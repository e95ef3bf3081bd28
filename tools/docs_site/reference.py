"""The reference: C++ and C from the public headers, through Doxygen, and Python from the package's docstrings."""

import importlib
import inspect
import pkgutil
import re
import subprocess
from pathlib import Path

import ingot

DOXYGEN = """
INPUT = include
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
EXTRACT_ALL = YES
AUTOLINK_SUPPORT = NO
EXCLUDE_SYMBOLS = std detail *::detail *_impl
TYPEDEF_HIDES_STRUCT = YES
QUIET = YES
WARNINGS = NO
"""


def write(root: Path, source: Path) -> None:
    """Adds the generated pages to `source`, under its page docs/reference.md."""
    folder = source / "docs/reference"
    (folder / "cpp").mkdir(parents=True)
    _write_cpp(root / "include", source / "doxygen/cpp", folder)
    _write_c(root / "include/ingot/ingot.h", source / "doxygen/c", folder)
    _write_python(folder)
    with (source / "docs/reference.md").open("a") as page:
        page.write("\n```{toctree}\n:maxdepth: 1\n\nreference/python\nreference/cpp\nreference/c\n```\n")


def _title(text: str, line: str = "=") -> str:
    return f"{text}\n{line * len(text)}\n\n"


def _run_doxygen(folder: Path) -> None:
    subprocess.run(["doxygen", "-"], input=DOXYGEN, text=True, cwd=folder, check=True)
    # Doxygen's XML has private members whatever it is told, and Breathe shows all of a file.
    unwanted = r'<sectiondef kind="private-.*?</sectiondef>|<innerclass [^>]*prot="private">.*?</innerclass>'
    for file in (folder / "xml").glob("*.xml"):
        file.write_text(re.sub(unwanted, "", file.read_text(), flags=re.DOTALL).replace('inline="yes"', 'inline="no"'))


def _write_cpp(include: Path, work: Path, folder: Path) -> None:
    (work / "include").mkdir(parents=True)
    listing = ""
    for header in sorted(include.rglob("*.hpp"), key=lambda it: (len(it.parts), it)):
        name, text = header.relative_to(include).as_posix(), header.read_text()
        if "namespace" not in text:
            continue
        # A header's summary stands above its namespace, and Doxygen would join all of those.
        found = re.search(r"(?:^///.*\n)+(?=namespace ingot)", text, re.MULTILINE)
        summary = found[0] if found else ""
        # Breathe finds a file by its name alone.
        page = name.removeprefix("ingot/").removesuffix(".hpp").replace("/", "-")
        (work / f"include/{page}.hpp").write_text(text.replace(summary, "", 1))
        about = re.sub(r"^/// ?", "", summary, flags=re.MULTILINE)
        directive = f"```{{eval-rst}}\n.. doxygenfile:: {page}.hpp\n   :project: cpp\n```\n"
        (folder / f"cpp/{page}.md").write_text(f"# {name}\n\n{about}\n{directive}")
        listing += f"   cpp/{page}\n"
    _run_doxygen(work)
    about = "A page for each header. `<ingot/ingot.hpp>` includes the common ones.\n\n"
    (folder / "cpp.rst").write_text(_title("C++ reference") + about + ".. toctree::\n   :maxdepth: 1\n\n" + listing)


def _write_c(header: Path, work: Path, folder: Path) -> None:
    summary, _, rest = header.read_text().partition("*/")
    (work / "include").mkdir(parents=True)
    # The header has plain comments, for C99, and all but its dividers describe what follows.
    (work / "include/ingot.h").write_text(re.sub(r"^( *)/\* (?!--|==)", r"\1/** ", rest, flags=re.MULTILINE))
    _run_doxygen(work)
    about = re.sub(r"^[/ ]\* ?", "", summary, flags=re.MULTILINE)
    directive = (
        "\n\n.. doxygenfile:: ingot.h\n   :project: c\n   :sections: enum typedef innerclass public-attrib func\n"
    )
    (folder / "c.rst").write_text(_title("C reference") + about + directive)


def _write_python(folder: Path) -> None:
    def entry(name: str) -> str:
        kind = "class" if inspect.isclass(getattr(ingot, name)) else "function"
        members = "   :members:\n   :undoc-members:\n" if kind == "class" else ""
        inherited = "   :inherited-members:\n" if name == "Program" else ""
        return f".. auto{kind}:: ingot.{name}\n{members}{inherited}\n"

    # Another name for a class has no entry of its own.
    names = [it for it in ingot.__all__ if callable(value := getattr(ingot, it)) and value.__name__ == it]
    names = list(dict.fromkeys(["parse_onnx", "parse_text", "Program", "Executable", "load", *names]))
    borrowed = [it for it in names if "migraphx" in getattr(ingot, it).__module__ and it != "load"]
    text = _title("Python reference") + _title("ingot", "-") + "".join(entry(it) for it in names if it not in borrowed)
    for module in pkgutil.iter_modules(ingot.__path__):
        # Importing PyTorch would take longer than all the rest, and its back end has no calls to speak of.
        if not module.name.startswith("_") and module.name != "torch_backend":
            name = importlib.import_module(f"ingot.{module.name}").__name__
            text += _title(name, "-") + f".. automodule:: {name}\n   :members:\n   :undoc-members:\n\n"
    text += _title("MIGraphX's spellings", "-") + "".join(entry(it) for it in borrowed)
    (folder / "python.rst").write_text(text)
