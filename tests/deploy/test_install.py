"""The wheel, in an environment that cannot see the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT


def lend(requirements, target, installed, lent):
    """Links in just what these require, from this environment: installing torch again would take minutes."""
    for requirement, extras in requirements:
        if requirement.marker and not any(requirement.marker.evaluate({"extra": one}) for one in ("", *extras)):
            continue
        if (key := (canonicalize_name(requirement.name), *sorted(requirement.extras))) not in lent:
            lent.add(key)
            package = installed[key[0]]
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (target / top).exists():
                    (target / top).symlink_to(package.locate_file(top))
            lend([(Requirement(one), requirement.extras) for one in package.requires or ()], target, installed, lent)


def test_the_wheel_runs_the_demo_and_names_each_missing_extra(tmp_path):
    def run(*command, **variables):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | variables)

    pip = [sys.executable, "-m", "pip", "--quiet"]
    assert run(*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT).returncode == 0
    venv.create(clean := tmp_path / "clean", symlinks=True)
    assert run(*pip, "--python", clean, "install", "--no-deps", *tmp_path.glob("*.whl")).returncode == 0
    (target,) = clean.glob("lib/*/site-packages")
    (wheel,) = distributions(path=[str(target)])
    installed = {canonicalize_name(one.name): one for one in distributions(path=[sysconfig.get_path("purelib")])}
    lend([(Requirement(one), ()) for one in wheel.requires], target, installed, set())

    demo = run(wetread := clean / "bin/wetread", "demo")
    assert (demo.returncode, demo.stderr) == (0, "")
    for phrase in (
        "for patient 9RG1",
        "UNVERIFIED machine output",
        "threshold",
        "summary picture",
        "MACHINE DRAFT",
        "Verified ",
    ):
        assert phrase in demo.stdout
    assert {path.name for path in tmp_path.iterdir() if path.suffix != ".whl"} == {"clean"}
    assert run(wetread, "init").returncode == 0
    assert "'postgres' extra" in run(wetread, "jobs", WETREAD_DATABASE_URL="postgresql://127.0.0.1/none").stderr
    assert "'train' extra" in run(wetread, "train", "skin", "nowhere", "--out", "new").stderr
