"""The console's process, under a real listener."""

import os
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.commands import CHEST_ONLY, WETREAD, Installation
from tests.support.films import film, saved
from tests.support.servers import HOST, wait_for
from worker.db.database import Database
from worker.db.tables import ConsoleFault
from worker.settings.loading import load_settings


def faults(installation):
    database = Database(load_settings(installation.config))
    with database.read() as session:
        found = [fault.text for fault in session.query(ConsoleFault)]
    database.close()
    return found


def test_it_waits_for_its_port_serves_tls_is_restarted_and_ends_with_its_parent(tmp_path, certificates):
    tls = f'console.tls = {{ certificate = "{certificates}/wetread.crt", key = "{certificates}/wetread.key" }}\n'
    with Installation(tmp_path, CHEST_ONLY + tls, console=True) as installation:
        added = installation.run("tokens", "add", "ris", "--role", "reader")  # Before the first start.
        (token,) = added.stdout.splitlines()
        with socket.create_server((HOST, installation.console)):
            listener = installation.start("listen")
            installation.send(saved(film(), tmp_path))
            (fault,) = installation.wait(listener, lambda: faults(installation))
            assert f"the console cannot listen on {HOST}:{installation.console}" in fault
            assert fault in installation.log.read_text()

        trust = ssl.create_default_context(cafile=certificates / "hospital-ca.crt")
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        client = installation.enter_context(
            httpx.Client(base_url=f"https://{HOST}:{installation.console}", verify=trust, trust_env=False)
        )

        def answers():
            return client.get("/api/openapi.json", headers={"Authorization": f"Bearer {token}"}).is_success

        installation.wait(listener, answers, httpx.TransportError)
        assert faults(installation) == []
        assert client.get("/api/openapi.json?patient_id=PID-77413").status_code == 401
        (first,) = psutil.Process(listener.pid).children()
        assert "libtorch" not in Path(f"/proc/{first.pid}/maps").read_text()

        first.kill()
        installation.wait(listener, lambda: faults(installation))
        assert "the console ended with status -9" in installation.run("status").stdout
        installation.wait(listener, answers, httpx.TransportError)
        (second,) = psutil.Process(listener.pid).children()
        listener.kill()
        with suppress(psutil.NoSuchProcess):
            wait_for(lambda: second.status() == psutil.STATUS_ZOMBIE, "the console to end")
        assert "PID-77413" not in installation.log.read_text()


def test_the_demo_stays_up_with_studies_in_several_states_and_leaves_nothing(tmp_path):
    variables = os.environ | {"TMPDIR": str(tmp_path), "WETREAD_DATA_DIR": str(tmp_path / "the site's own")}
    with subprocess.Popen([WETREAD, "demo", "--console"], stdout=subprocess.PIPE, text=True, env=variables) as demo:
        try:
            link = next(line.strip() for line in demo.stdout if "http://" in line)
            with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
                assert "Overview" in browser.get(link).text
                listed = browser.get(httpx.URL(link).join("/studies")).text
            assert all(state in listed for state in ("Withdrawn", "Failed", "Declined", "Unrouted", "Not delivered"))
            assert httpx.get(link, trust_env=False).status_code == 401
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.terminate()
    assert (demo.returncode, list(tmp_path.glob("wetread-*")), psutil.wait_procs(children, 60)[1]) == (0, [], [])
    assert not (tmp_path / "the site's own").exists()
