"""The released Python API, and the code that the released pages generated, still work.

Both fixtures were generated from commit 23918fa. Do not regenerate them to make a test pass.
Result classes are found through return annotations, so undocumented class names may change.
"""

import ast
import importlib
import inspect
import json
import re
import sys
from annotationlib import Format, get_annotations
from pathlib import Path

import pytest

import finml_core as fm

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED_API = json.loads((FIXTURES / "released_api.json").read_text(encoding="utf-8"))
RELEASED_SCRIPTS = json.loads((FIXTURES / "released_scripts.json").read_text(encoding="utf-8"))


def import_object(dotted_name):
    module_name, _, name = dotted_name.rpartition(".")
    return getattr(importlib.import_module(module_name), name)


def describe_parameters(function):
    """Return parameter name -> kind, with the index if the parameter can be positional."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    return {
        parameter.name: parameter.kind.name.lower()
        + (f" {index}" if parameter.kind < parameter.VAR_POSITIONAL else "")
        + (" required" if parameter.default is parameter.empty else "")
        for index, parameter in enumerate(parameters)
    }


def get_result_class(function):
    """Return the first `finml_core` class in the return annotation of `function`, or None."""
    if inspect.isclass(function):
        return function
    function = inspect.unwrap(function)
    annotation = get_annotations(function, format=Format.STRING).get("return", "")
    # A name imported under TYPE_CHECKING is absent from the function's own module.
    modules = [module for name, module in sys.modules.items() if name.startswith("finml_core")]
    for name in re.findall(r"\w+", annotation):
        for module in (sys.modules[function.__module__], fm, *modules):
            candidate = vars(module).get(name)
            if inspect.isclass(candidate) and candidate.__module__.startswith("finml_core"):
                return candidate
    return None


def list_attributes(result_class):
    annotations = (get_annotations(base, format=Format.STRING) for base in result_class.__mro__)
    return set(dir(result_class)).union(*annotations)


def assert_accepts_released_parameters(function, expected):
    actual = describe_parameters(function)
    for name, description in expected.items():
        assert actual.get(name) in {description, description.removesuffix(" required")}, name
    for name in actual.keys() - expected.keys():
        assert actual[name].startswith("var_") or "required" not in actual[name], name


def execute_script(source, cache):
    """Execute `source`, reusing from `cache` each call that had the same text and inputs."""
    namespace = {}
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.Assign):
            exec(ast.unparse(statement), namespace)
            continue
        names = [node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)]
        expression = ast.unparse(statement.value)
        key = (expression, *(id(namespace.get(name)) for name in names))
        if key not in cache:
            cache[key] = eval(expression, namespace)
        namespace[statement.targets[0].id] = cache[key]


@pytest.mark.parametrize("module_name", RELEASED_API["imports"])
def test_module_has_the_names_that_released_code_imports(module_name):
    module = importlib.import_module(module_name)
    assert [
        name for name in RELEASED_API["imports"][module_name] if not hasattr(module, name)
    ] == []


@pytest.mark.parametrize("name", RELEASED_API["parameters"])
def test_function_accepts_its_released_parameters(name):
    assert_accepts_released_parameters(import_object(name), RELEASED_API["parameters"][name])


@pytest.mark.parametrize("name", RELEASED_API["results"])
def test_result_has_its_documented_fields_and_methods(name):
    expected = RELEASED_API["results"][name]
    result_class = get_result_class(import_object(name))
    assert result_class, f"The return annotation of {name} names no finml_core class."
    assert set(expected["fields"].split()) - list_attributes(result_class) == set()
    for method, parameters in expected["methods"].items():
        assert_accepts_released_parameters(getattr(result_class, method), parameters)


@pytest.mark.slow
@pytest.mark.parametrize("page", RELEASED_SCRIPTS)
def test_released_python_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assets = ["AAPL", "AMD", "BAC", "JPM", "KO", "PEP", "XOM"]
    returns = fm.load_sample("us_stocks").select(assets=assets, start="2020-01-01").returns()
    (100 * (1 + returns.fillna(0)).cumprod()).rename_axis("Date").to_csv("prices.csv")
    cache = {}
    for view, lines in RELEASED_SCRIPTS[page].items():
        try:
            execute_script("\n".join(lines), cache)
        except Exception as error:
            error.add_note(f"In the released script {page}/{view}.")
            raise
