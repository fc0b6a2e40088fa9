"""The layout of the source. import-linter holds its layers."""

from collections import Counter

from tests.support.needs import ROOT


def test_no_package_has_more_than_six_modules():
    packages = ("benchmarks/speed", "dicom_node", "models", "worker")
    modules = [path for package in packages for path in (ROOT / package).rglob("*.py") if path.stem != "__init__"]
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in modules)
    assert len(counts) > 30
    assert {package: count for package, count in counts.items() if count > 6} == {}
