"""The pages that describe the code are true of it."""

import ast
import re
import runpy

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "vrcpi_torch"


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield from re.findall(r"^vrcpi_torch\.(\w+)", prefix + alias.name)


def test_imports_point_down_the_table_of_parts():
    page = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", page, re.MULTILINE)
    parts = {
        file: file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for file in PACKAGE.rglob("*.py")
        if not file.match("vrcpi_torch/__*")
    }
    assert set(order) == set(parts.values())
    upwards = [
        f"{file} imports {other}"
        for file, part in parts.items()
        for other in imported_parts(file)
        if other not in order[order.index(part) :]
    ]
    assert upwards == []


@pytest.mark.parametrize("page", ["algorithm.md", "architecture.md"])
def test_the_files_and_tests_that_a_page_names_exist(page):
    text = (ROOT / "docs" / page).read_text()
    named = re.findall(r"`([\w/]+(?:/|\.py))(?::(\w+))?`", text)
    assert named
    for path, name in named:
        file = PACKAGE / path if (PACKAGE / path).exists() else ROOT / path
        assert file.exists(), path
        assert not name or re.search(rf"(def|class) {name}\b", file.read_text()), name
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    for name, shortened in re.findall(r"`(test_\w+)(…?)`", text):
        assert f"def {name}{'_' if shortened else '('}" in tests, name


def test_the_reference_is_current():
    """If not, run `python docs/reference.py`."""
    generator = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["markdown"]()
