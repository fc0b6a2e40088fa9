"""Stops, kills and outages, with real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from urllib.error import HTTPError

import psutil
import pytest
from pydicom import uid
from pynetdicom import AE

from tests.support.commands import CHEST_ONLY, Installation
from tests.support.films import beside, film, saved
from tests.support.needs import ROOT
from tests.support.relay import Relay
from tests.support.servers import HOST, Redis, free_port, http_get, storescp, wait_for


def test_sigterm_lets_an_open_association_finish_and_the_next_start_reads_it(tmp_path):
    with Installation(tmp_path, CHEST_ONLY) as installation:
        listener = installation.start("listen")
        ae = AE()
        ae.add_requested_context(uid.ComputedRadiographyImageStorage, uid.ExplicitVRLittleEndian)
        association = ae.associate(HOST, installation.port, ae_title="WETREAD")
        assert association.send_c_store(first := film()).Status == 0
        listener.terminate()
        wait_for(
            lambda: (
                (installation.port, psutil.CONN_LISTEN)
                not in [(link.laddr.port, link.status) for link in psutil.Process(listener.pid).net_connections()]
            )
        )
        assert association.send_c_store(beside(first)).Status == 0
        association.release()
        assert listener.wait(60) == 0

        serve = installation.start("serve")
        assert [job["status"] for job in installation.settled(1)] == ["done"]
        (worker,) = psutil.Process(serve.pid).children()
        serve.kill()
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, "the orphan to end")


@pytest.mark.parametrize("queue", ["built-in", "celery"])
def test_a_worker_that_hangs_is_ended_at_the_time_limit_and_its_job_is_done_by_the_next(tmp_path, queue):
    limits = "[worker]\nlease_seconds = 2\ntime_limit_seconds = 7"
    broker = Redis()
    with Installation(
        tmp_path, CHEST_ONLY + f'broker_url = "{broker.url}"' * (queue == "celery"), limits
    ) as installation:
        if queue == "celery":
            installation.enter_context(broker)
        installation.start("listen")
        installation.send(saved(film(), tmp_path))
        (spooled,) = tmp_path.glob("data/spool/*/*")
        os.mkfifo(tmp_path / "pipe")  # Opening it blocks for ever, like a dead network share.
        spooled.rename(tmp_path / "aside")
        (tmp_path / "pipe").rename(spooled)
        worker = installation.start("work")
        installation.wait(worker, lambda: "job 1 interrupted" in installation.log.read_text())
        (tmp_path / "aside").replace(spooled)
        (job,) = installation.settled(1)
        assert job["status"] == "done"
        assert job["attempts"] >= 2


def test_a_worker_that_starts_a_job_while_redis_is_down_takes_the_next_once_it_is_back(tmp_path):
    with Redis() as broker, Installation(tmp_path, f'{CHEST_ONLY}broker_url = "{broker.url}"') as installation:
        installation.start("listen")
        worker = installation.start("work")
        installation.wait(worker, lambda: "loaded chest.nih" in installation.log.read_text())
        (child,) = (one for one in psutil.Process(worker.pid).children(True) if "--billiard-fork" in one.cmdline())
        child.suspend()
        installation.send(saved(film(), tmp_path))
        wait_for(lambda: broker.client.llen("wetread.chest") and not time.sleep(0.5), "a message to wait")
        broker.stop(signal.SIGKILL)
        child.resume()
        installation.settled(1)
        broker.start()
        installation.send(saved(film(), tmp_path))
        assert [job["status"] for job in installation.settled(2)] == ["done"] * 2


@pytest.mark.parametrize("queue", ["built-in", "celery"])
def test_after_a_cuda_error_the_job_waits_and_no_worker_is_ready_until_one_loads_its_model(tmp_path, queue):
    broker, port, fault = Redis(), free_port(), tmp_path / "cuda fails"
    path = os.pathsep.join(map(str, [ROOT / "tests/faults/hooks", ROOT]))
    hooked = os.environ | {"PYTHONPATH": path, "FAULT_HOOKS": "cuda-error", "FAULT_CUDA_FILE": str(fault)}

    def ready():
        return http_get(f"http://{HOST}:{port}/readyz")

    with Installation(tmp_path, CHEST_ONLY + f'broker_url = "{broker.url}"' * (queue == "celery")) as installation:
        if queue == "celery":
            installation.enter_context(broker)
        installation.start("listen")
        worker = installation.start("work", "--health-port", port, env=hooked)
        installation.wait(worker, ready, OSError)
        fault.touch()
        installation.send(saved(film(), tmp_path))
        installation.wait(worker, lambda: installation.log.read_text().count("starting another") == 2)
        with pytest.raises(HTTPError, match="503"):
            ready()
        said = installation.run("status").stdout
        assert "chest has a route but no live worker" in said
        assert "was put back: the device cpu has failed: CUDA error: unspecified launch failure" in said
        fault.unlink()
        assert [job["status"] for job in installation.settled(1)] == ["done"]
        assert installation.wait(worker, ready, OSError)


def test_sigterm_ends_the_daemon_while_the_pacs_is_stalled_in_mid_object(make_site, tmp_path):
    with storescp("-od", tmp_path) as port, Relay(port) as relay:
        pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": relay.port}
        site, relay.stall_after = make_site(destinations=[pacs]), 2000
        site.receive(film())
        site.work()
        variables = {"WETREAD_DATA_DIR": str(site.folder.root), "WETREAD_DESTINATIONS": json.dumps([pacs])}
        with Installation(tmp_path, CHEST_ONLY) as installation:
            listener = installation.start("listen", env=os.environ | variables)
            installation.wait(listener, lambda: relay.stalls)
            listener.terminate()
            assert listener.wait(180) == 0
        relay.stall_after = None
        site.pass_time()
        site.deliver()
    assert len(site.events("delivered")) == 2


def test_a_process_that_cannot_stop_is_ended():
    stuck = "from worker.loops import *; stop_on_signal(1.1); os.kill(os.getpid(), signal.SIGTERM); time.sleep(600)"
    run = subprocess.run([sys.executable, "-c", stuck], capture_output=True, text=True, timeout=180)
    assert (run.returncode, "ending at once" in run.stderr) == (1, True)
