"""compose.yaml's commands, settings and secrets as plain processes on loopback, with Orthanc forwarding."""

import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from contextlib import ExitStack
from urllib.error import HTTPError

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import WETREAD, wetread
from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, corrupt, film, saved
from tests.support.needs import ROOT, program
from tests.support.servers import HOST, Orthanc, Postgres, Redis, Server, free_port, http_get, storescu, wait_for


def metrics(port):
    text = http_get(f"http://{HOST}:{port}/metrics").decode()
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return text, {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_the_composed_site_reads_what_orthanc_forwards_and_names_no_patient_anywhere(tmp_path):
    deploy = shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    subprocess.run([deploy / "make-secrets"], check=True, capture_output=True)
    secrets, services = deploy / "secrets", yaml.safe_load((deploy / "compose.yaml").read_text())["services"]
    dicom, monitor, health, log = free_port(), free_port(), free_port(), tmp_path / "log"
    assert wetread("models", "pull", tmp_path / "backbones").returncode == 0
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(secrets / "postgres_password"))
        redis = stack.enter_context(Redis(secrets / "redis_conf"))
        pacs = stack.enter_context(Orthanc(tmp_path, dicom, LuaScripts=[str(deploy / "orthanc/forward.lua")]))
        here = {"0.0.0.0": HOST, 'host = "pacs"': f'host = "{HOST}"', "4242": pacs.port, "11180": monitor}
        here |= {"postgres:5432/wetread": f"{HOST}:{postgres.port}/postgres", "@redis:6379": f"@{HOST}:{redis.port}"}
        for path in (deploy / "wetread.toml", secrets / "database_url", secrets / "broker_url"):
            path.write_text(re.sub("|".join(map(re.escape, here)), lambda found: str(here[found[0]]), path.read_text()))
        image = dict(re.findall(r"(WETREAD_\w+)=(\S+)", (deploy / "Dockerfile").read_text()))
        places = {
            "/etc/wetread": deploy,
            "/run/secrets": secrets,
            "/var/lib/wetread": tmp_path,
            "/opt/wetread": tmp_path,
        }
        variables = image | services["listener"]["environment"]
        variables = {
            name: re.sub("|".join(places), lambda found: str(places[found[0]]), value)
            for name, value in variables.items()
        }
        variables |= {
            "WETREAD_LISTENER__PORT": str(dicom),
            "WETREAD_LISTENER__QUIET_SECONDS": "0.3",
            "WETREAD_LOG_LEVEL": "debug",
        }
        # With no cache, and a hub at a closed port, any download would fail.
        environment = (
            os.environ
            | variables
            | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_ENDPOINT": f"http://{HOST}:{free_port()}"}
        )

        def start(service, port):
            command = [WETREAD, *(word.replace("11180", str(port)) for word in services[service]["command"])]
            server = Server(
                command,
                lambda: http_get(f"http://{HOST}:{port}/readyz"),
                stack.enter_context(log.open("a")),
                env=environment,
            )
            return stack.enter_context(server)

        messages = stack.enter_context(redis.watched())
        listener = start("listener", monitor)
        unattended = wetread("status", env=environment)
        assert (unattended.returncode, "chest has a route but no live worker" in unattended.stdout) == (1, True)
        worker = start("worker", health)
        good = film()
        for item in (good, corrupt(PatientName=NAME.replace("^", " "))):
            assert storescu(pacs.port, saved(item, tmp_path), called="PACS").returncode == 0
        wait_for(lambda: metrics(monitor)[1]["wetread_deliveries_total", "pacs", "delivered"] == 6)
        assert len(pacs.reports(good.StudyInstanceUID)) == 3

        text, values = metrics(monitor)
        assert [values["wetread_results_total", "chest", end] for end in ("done", "failed", "declined")] == [1, 1, 0]
        assert [values["wetread_findings_flagged_total", finding, "chest"] for finding in ("mass", "cardiomegaly")] == [
            1,
            0,
        ]
        assert (values["wetread_workers", "colon"], values["wetread_audit_records_total", "received"]) == (1, 2)
        assert values["wetread_stage_seconds_sum", "chest", "model"] > 0
        assert (
            subprocess.run([program("promtool", "prometheus"), "check", "metrics"], input=text, text=True).returncode
            == 0
        )
        alerts = (deploy / "prometheus/alerts.yaml").read_text()
        assert set(re.findall(r"wetread_\w+", alerts)) <= {name for name, *_ in values}
        status = wetread("status", env=environment)
        print(status.stdout)
        assert (status.returncode, bool(re.search(r"chest +mass +100% of 1", status.stdout))) == (0, True)

        tops = [psutil.Process(server.process.pid) for server in (listener, worker)]
        family = [one for top in tops for one in (top, *top.children(recursive=True))]
        assert {link.raddr.ip for one in family for link in one.net_connections() if link.raddr} == {HOST}
        postgres.stop()
        with pytest.raises(HTTPError, match="503"):
            http_get(f"http://{HOST}:{monitor}/readyz")
        assert http_get(f"http://{HOST}:{monitor}/healthz") == b"ok\n"

    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [line["message"].split()[2] for line in lines if line["job"] == 1] == ["queued:", "done", *["delivered"] * 3]
    assert "wetread.read" in str(messages)
    everything = f"{log.read_text()}{text}{status.stdout}{decoded(messages)}"
    passwords = re.findall("[0-9a-f]{48}", "".join(path.read_text() for path in secrets.iterdir()))
    assert [word for word in (*NAME.split("^"), PATIENT_ID, BIRTH_DATE) if word in everything] == []
    assert [word for word in passwords if word in log.read_text()] == []
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "data", tmp_path / "data/spool")} == {0o700}


def decoded(commands):
    """Celery wraps a message's body in Base64."""
    bodies = re.findall(r'"body": "([^"]*)"', text := "\n".join(commands))
    assert bodies
    return text + "".join(b64decode(body).decode() for body in bodies)
