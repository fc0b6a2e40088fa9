"""The layout of the source. import-linter holds its layers."""

import ast
from collections import Counter
from importlib import import_module

from tests.support.needs import ROOT


def test_no_package_has_more_than_six_modules():
    packages = ("benchmarks/speed", "dicom_node", "models", "worker")
    modules = [path for package in packages for path in (ROOT / package).rglob("*.py") if path.stem != "__init__"]
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in modules)
    assert len(counts) > 30
    assert {package: count for package, count in counts.items() if count > 6} == {}


def test_the_benchmarks_import_only_names_that_exist():
    """No other test runs most of them, and mypy does not see them."""
    nodes = [node for path in (ROOT / "benchmarks").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    ours = [node for node in nodes if isinstance(node, ast.ImportFrom) and not node.module.startswith("benchmarks")]
    assert len(ours) > 100
    for node in ours:
        for alias in node.names:
            if not hasattr(import_module(node.module), alias.name):
                import_module(f"{node.module}.{alias.name}")
