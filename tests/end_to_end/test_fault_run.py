"""The fault run, with each fault once."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.needs import ROOT, lacking, program


@pytest.mark.parametrize(("options", "kinds"), [([], 16), (["--embedded"], 10)], ids=["celery", "embedded"])
def test_no_fault_breaks_a_promise(tmp_path, options, kinds):
    for needed in (("Orthanc", "orthanc"), ("dsrdump", "dcmtk"), ("redis-server",) * 2, ("postgres", "postgresql")):
        program(*needed)
    if os.geteuid():
        lacking("the fault run mounts a small disk to fill: run it as root")
    short = ["--studies=12", "--rounds=1", "--lease=3", f"--folder={tmp_path}"]
    command = [program("unshare", "util-linux"), "--mount", sys.executable, "-m", "tests.faults", *short, *options]
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    print(run.stderr, (tmp_path / "log").read_text())
    report = json.loads(run.stdout)
    assert (report["broken"], len(report["faults"]), run.returncode) == ([], kinds, 0)
    assert report["records"]["interrupted"] >= 2
    assert 0 < report["ris"]["flagged_studies"] == report["ris"]["studies_told"] < report["studies"]
    assert report["replayed"]["identical"] >= 12
