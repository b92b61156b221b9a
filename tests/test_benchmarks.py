"""The benchmarks are programs, so these tests run them in a subprocess."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN_DOCTESTS = """
import doctest, sys
from benchmarks import scaling
result = doctest.testmod(scaling)
sys.exit(result.failed or not result.attempted)
"""
PARSE_COMMANDS = """
import shlex, sys
from benchmarks.__main__ import parse_command
for line in sys.argv[1:]:
    parse_command(shlex.split(line))
"""
IMPORT_MODULES = """
import importlib, pkgutil
entry_points = {"speed": "iter_comparisons", "quality": "REPORTS", "calibration": "SCENARIOS"}
for package, name in entry_points.items():
    for module in pkgutil.iter_modules([f"benchmarks/{package}"]):
        if module.name != "scenario" and not module.name.startswith("_"):
            getattr(importlib.import_module(f"benchmarks.{package}.{module.name}"), name)
"""


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_scaling_covers_every_public_function():
    process = run_python("-m", "benchmarks", "scaling", "--check")
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_scaling_fails_if_a_public_function_is_missing():
    process = run_python(
        "-c",
        "from benchmarks import scaling; del scaling.CALLS['adf_test']; scaling.check_coverage()",
    )
    assert process.returncode == 1
    assert "Add ['adf_test']" in process.stderr


def test_an_unknown_area_is_rejected_with_the_valid_ones():
    process = run_python("-m", "benchmarks", "speed", "unknown")
    assert process.returncode == 2
    assert {"unknown", "risk", "rules"} <= set(re.findall(r"\w+", process.stderr))


@pytest.mark.slow
def test_every_command_in_the_manual_parses():
    pages = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")]
    manual = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    commands = re.findall(r"`python -m benchmarks ?([^`]*)`", manual)
    commands += [
        shlex.split(value)[0] for value in re.findall(r"`make bench ARGS=([^`]+)`", manual)
    ]
    commands = [command for command in commands if "--help" not in command]
    assert len(commands) > 10
    process = run_python("-c", PARSE_COMMANDS, *commands)
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_every_area_imports_and_defines_its_entry_point():
    process = run_python("-c", IMPORT_MODULES)
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_docstring_examples():
    process = run_python("-c", RUN_DOCTESTS)
    assert process.returncode == 0, process.stdout + process.stderr
