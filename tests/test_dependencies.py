"""What the source imports is what pyproject.toml declares."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DISTRIBUTIONS = {"rattler": "py-rattler", "distributed": "dask"}  # Where the names differ.
INDIRECT = {
    "arviz",
    "h5netcdf",
    "h5py",
}  # Imported by name; xarray's engine, and what that runs on.


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def imported():
    modules = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    tops = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"ogive"}
    return {DISTRIBUTIONS.get(top, top.replace("_", "-")) for top in tops}


def test_the_dependencies_are_exactly_what_the_source_imports():
    declared = names(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"])
    assert imported() | INDIRECT == declared
