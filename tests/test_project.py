"""Rules about the repository itself."""

import dataclasses
import inspect
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import finml_core as fm
from finml_app.page_registry import ROOT
from scripts import write_catalogue

PUBLIC_FUNCTIONS = [name for name in fm.__all__ if inspect.isfunction(getattr(fm, name))]


def test_tests_import_nothing_from_benchmarks():
    sources = {path: path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("*.py")}
    assert len(sources) > 50
    pattern = re.compile(r"^\s*(from|import) benchmarks\b", re.MULTILINE)
    importers = [path.name for path, source in sources.items() if pattern.search(source)]
    assert importers == ["test_benchmarks.py"]  # in the source of a subprocess


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_function_documents_its_parameters_and_result(name):
    function = getattr(fm, name)
    signature, docstring = inspect.signature(function), inspect.getdoc(function)
    assert re.search(r"^(Returns|Yields)\n-+$", docstring, re.MULTILINE)
    section = docstring.partition("Parameters\n----------\n")[2]
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"^\S.*", section, re.MULTILINE))))
    assert set(signature.parameters) - documented == set()


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_result_is_exported_and_documents_its_fields(name):
    result_type = inspect.signature(getattr(fm, name)).return_annotation
    assert result_type is not inspect.Signature.empty
    if dataclasses.is_dataclass(result_type):
        assert getattr(fm, result_type.__name__) is result_type
        docstrings = " ".join(base.__doc__ or "" for base in result_type.__mro__)
        fields = [field.name for field in dataclasses.fields(result_type) if field.name[0] != "_"]
        assert [field for field in fields if not re.search(rf"\b{field}\b", docstrings)] == []


def test_the_first_page_loads_no_heavy_library():
    program = (
        "import sys; from streamlit.testing.v1 import AppTest\n"
        "assert AppTest.from_file(sys.argv[1], default_timeout=120).run().get('plotly_chart')\n"
        "print({'sklearn', 'statsmodels', 'umap', 'numba', 'yfinance'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, ROOT / "app.py"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == "set()"


def test_requirements_pin_every_dependency_within_its_range():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        name = canonicalize_name(requirement.name)
        versions = [str(pin.specifier).removeprefix("==") for pin in pins if pin.name == name]
        assert versions, f"Run `make requirements`: {name} is not pinned."
        assert all(version in requirement.specifier for version in versions)


def test_the_catalogue_in_the_docs_is_current():
    assert write_catalogue.PATH.read_text(encoding="utf-8") == write_catalogue.render_catalogue()


def test_links_between_the_docs_resolve():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    targets = [
        page.parent / link
        for page in pages
        for link in re.findall(r"\]\(([\w./]+\.(?:md|png))", page.read_text(encoding="utf-8"))
    ]
    assert len(targets) > 20
    assert not [target for target in targets if not target.exists()]
