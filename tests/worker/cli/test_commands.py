"""The short commands, and the mistakes that users make with all of them."""

import json
import os
import shutil
import socket
import subprocess
import sys
from importlib.metadata import version

import pytest
from pydicom import dcmread

from tests.support.commands import Installation, json_lines, wetread
from tests.support.films import LEG, NAME, RG1, corrupt, film, rejection_note, saved
from tests.support.needs import program
from tests.support.reports import assert_valid, scores_of
from tests.support.servers import HOST, free_port, scripted_pacs


def assert_one_line(run, status, message):
    lines = [line for line in run.stderr.splitlines() if " INFO " not in line]
    assert (run.returncode, len(lines)) == (status, 1), run.stderr
    assert message in lines[0]
    assert "secret" not in run.stderr


def test_read_routes_a_folder_and_writes_valid_reports(tmp_path):
    (export := tmp_path / "export").mkdir()
    shutil.copy(RG1, export / "a")
    shutil.copy(LEG, export / "b")
    saved(corrupt(PatientName=NAME.replace("^", " ")), export).rename(export / "c")
    (export / "README.txt").write_text("Not DICOM.")
    run = wetread("read", export, "--json", "--out", "out", cwd=tmp_path)
    chest, draft, leg, broken, no_draft = json_lines(run)
    assert (run.returncode, run.stderr) == (1, "")
    assert (chest["study_uid"], chest["model"], chest["status"]) == (dcmread(RG1).StudyInstanceUID, "chest", "done")
    assert (leg["status"], leg["files"], broken["status"], len(broken["files"])) == ("unrouted", [], "failed", 1)
    assert len(chest["findings"]) == 14
    assert (draft["model"], draft["findings"], chest["text"]) == ("chest-report", chest["findings"], None)
    assert "Possible mass." in draft["text"]
    assert (no_draft["status"], no_draft["text"]) == ("failed", None)
    assert scores_of(dcmread(tmp_path / chest["files"][-1])) == {
        item["label"]: item["score"] for item in chest["findings"]
    }
    for path in (tmp_path / "out").iterdir():
        assert_valid(path)
    assert {path.name for path in tmp_path.iterdir()} == {"export", "out"}


def test_read_takes_an_export_with_a_dicomdir_a_bare_file_and_a_rejection_note(make_site, tmp_path):
    (export := tmp_path / "export").mkdir()
    saved(film(), export).rename(export / "IM1")
    subprocess.run([program("dcmmkdir", "dcmtk"), "+I", "IM1"], cwd=export, check=True)
    subprocess.run([program("dcmconv", "dcmtk"), "-F", "+ti", saved(film(), tmp_path), export / "BARE"], check=True)
    saved(rejected := film(), export).rename(export / "IM2")
    saved(rejection_note(rejected), export).rename(export / "KO")
    status, said = make_site().command("read", export / "DICOMDIR", "--model", "chest", "--json")
    bare, indexed, withdrawn = map(json.loads, said.splitlines())
    assert (status, bare["status"], bare["findings"]) == (0, "done", indexed["findings"])
    assert (withdrawn["status"], withdrawn["reason"][:28]) == ("unrouted", "a rejection note withdrew it")


def test_naming_the_model_skips_the_routes_but_not_the_check_of_the_pixels(tmp_path):
    run = wetread("read", LEG, saved(film(Modality="OT"), tmp_path), "--model", "chest")
    assert run.returncode == 0
    assert [line.split()[-1] for line in run.stdout.splitlines() if line[0] != " "] == ["declined", "done"]


def test_models_list(reader):
    digests = {row["name"]: row["digest"] for row in json_lines(wetread("models", "list", "--json"))}
    assert list(digests) == [
        "capsule.bleedgen",
        "chest-report.nih",
        "chest.nih",
        "colon.cbam",
        "colon.ebhi",
        "skin.isic",
        "skin.resnet",
    ]
    assert digests["chest.nih"] == reader.bundle.digest
    assert reader.bundle.digest[:12] in wetread("models", "list").stdout


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [(["--help"], ["torch", "numpy", "pydicom", "pydantic", "sqlalchemy"]), (["models", "list"], ["torch"])],
)
def test_slow_libraries_are_loaded_only_if_needed(arguments, unneeded):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "worker", *arguments], capture_output=True, text=True
    )
    assert run.returncode == 0
    assert " typer" in run.stderr
    assert [library for library in unneeded if f" {library}" in run.stderr] == []


def test_check_tries_everything_and_names_what_fails(tmp_path):
    up, down = free_port(), free_port()
    nodes = "".join(
        f'[[destinations]]\nname = "{name}"\nae_title = "PACS"\nhost = "{HOST}"\nport = {port}\n'
        for name, port in (("down", down), ("up", up))
    )
    with scripted_pacs(up):
        run = Installation(tmp_path, f'broker_url = "redis://:secret@{HOST}:{down}"', nodes).run("check", "--json")
    results = {row["check"]: row["ok"] for row in json_lines(run)}
    assert [name for name, ok in results.items() if not ok] == ["broker", "destination down"]
    assert {"database", "model chest.nih", "listener", "destination up"} < set(results)
    assert run.returncode == 1
    assert "secret" not in run.stdout + run.stderr
    assert "which was created just now" in run.stdout


def test_port_in_use(tmp_path):
    installation = Installation(tmp_path)
    with socket.create_server((HOST, installation.port)):
        assert_one_line(installation.run("serve"), 1, f"cannot listen on {HOST}:{installation.port}: Address already")


@pytest.mark.parametrize("command", ["serve", "work", "jobs"])
def test_database_down(tmp_path, command):
    installation = Installation(tmp_path, f'database_url = "postgresql://wetread:secret@{HOST}:{free_port()}/wetread"')
    assert_one_line(installation.run(command), 1, "the database cannot be used")


def test_broker_down(tmp_path):
    installation = Installation(tmp_path, f'broker_url = "redis://:secret@{HOST}:{free_port()}"')
    assert_one_line(installation.run("work"), 1, "the broker cannot be used")


def test_backbone_not_downloadable(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    assert_one_line(Installation(tmp_path).run("serve", env=offline), 1, "cannot download the backbone")


@pytest.mark.parametrize(
    ("arguments", "rest", "message"),
    [
        (["serve"], "prot = 104", "unknown setting listener.prot"),
        (["serve"], '[[routes]]\nname = "a"\nmodel = "knee"', "there is no model 'knee'"),
        (["work", "--model", "knee"], "", "there is no model 'knee'"),
        (["work", "--device", "gpu"], "", "auto, cpu, cuda"),
        (["read", "nowhere.dcm"], "", "there is no file or folder nowhere.dcm"),
        (["pull", "--accession", "A*"], "", "no wildcard"),
        (["pull", "--since", "2020-01-01"], "", "no destination with an ae_title"),
        (["audit", "verify"], "", "there is no database"),
    ],
)
def test_wrong_usage(tmp_path, arguments, rest, message):
    assert_one_line(Installation(tmp_path, rest=rest).run(*arguments), 2, message)


def test_version():
    run = wetread("--version")
    assert (run.returncode, run.stdout) == (0, f"wetread {version('wetread')}\n")


def test_a_settings_file_that_was_not_given_is_pointed_out(tmp_path):
    (tmp_path / "wetread.toml").touch()
    assert "wetread.toml is not used" in wetread("routes", "show", "--file", cwd=tmp_path).stderr
    assert wetread("routes", "show", "--file", "--config=wetread.toml", cwd=tmp_path).stderr == ""
