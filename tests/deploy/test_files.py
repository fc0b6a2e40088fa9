"""What can be checked of deploy/ with no container engine and no cluster."""

import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from tests.support.commands import WETREAD, assert_parses
from tests.support.needs import ROOT, program
from worker.loops import STOP_SECONDS

DEPLOY = ROOT / "deploy"


def succeeds(*command, **options):
    run = subprocess.run(command, capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout + run.stderr


def test_compose_accepts_its_file_and_no_secret_has_a_default_or_is_printed(tmp_path):
    deploy = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    said = succeeds(deploy / "make-secrets")
    said += succeeds(
        program("docker-compose", "docker-compose"), "--profile", "demo", "--profile", "gpu", "config", cwd=deploy
    )
    password = (deploy / "secrets/postgres_password").read_text().strip()
    assert (len(password), password in said, (deploy / "secrets").stat().st_mode & 0o777) == (48, False, 0o700)
    assert subprocess.run([deploy / "make-secrets"], capture_output=True).returncode
    compose = yaml.safe_load((deploy / "compose.yaml").read_text())
    assert all((deploy / secret["file"]).exists() for secret in compose["secrets"].values())
    for name, service in compose["services"].items():
        assert all("127.0.0.1" in port for port in service.get("ports", ()))
        if "build" in service:
            assert_parses(service["command"]), name


def test_systemd_accepts_the_units_and_rates_the_daemons_as_confined(tmp_path):
    analyze = program("systemd-analyze", "systemd")
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name.replace("@", "@serve")).write_text(
            unit.read_text().replace("/opt/wetread/bin/wetread", str(WETREAD))
        )
        for command in re.findall(r"ExecStart=\S+ (.*)", unit.read_text()):
            assert_parses(command.replace("%i", "serve").split())
    assert "wetread" not in succeeds(analyze, "verify", *tmp_path.iterdir())
    succeeds(analyze, "security", "--offline=true", "--threshold=25", tmp_path / "wetread@serve.service")


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("kubernetes/*.yaml")), ids=lambda path: path.name)
def test_the_manifests_fit_the_schemas(path):
    for manifest in yaml.safe_load_all(path.read_text()):
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
        if manifest["kind"] == "Deployment":
            assert_parses(manifest["spec"]["template"]["spec"]["containers"][0]["args"])


def test_each_alert_fires_when_it_should_and_none_when_all_is_well():
    promtool = program("promtool", "prometheus")
    assert "12 rules found" in succeeds(promtool, "check", "rules", DEPLOY / "prometheus/alerts.yaml")
    succeeds(promtool, "test", "rules", ROOT / "tests/deploy/alerts_test.yaml")


def test_every_supervisor_waits_for_as_long_as_a_stop_can_take():
    unit = (DEPLOY / "systemd/wetread@.service").read_text()
    assert int(re.search(r"TimeoutStopSec=(\d+)", unit)[1]) > STOP_SECONDS
    for name in ("listener", "worker"):
        pod = next(yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text()))["spec"]["template"]["spec"]
        hook = pod["containers"][0].get("lifecycle")
        delay = int(hook["preStop"]["exec"]["command"][1]) if hook else 0
        assert pod["terminationGracePeriodSeconds"] > delay + STOP_SECONDS
