"""The manual's page on changing models, followed from top to bottom on Celery, while studies keep arriving."""

import re
import shlex
import shutil
import signal
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from io import BytesIO
from threading import Event
from unittest import mock

import onnx
import psutil
import pytest
import tomli_w
from pydicom import dcmread
from sqlalchemy import select
from typer.testing import CliRunner

from models.bundle.folders import find_bundle
from tests.support.commands import Installation
from tests.support.films import film, saved
from tests.support.needs import ROOT
from tests.support.own_models import tiny_onnx
from tests.support.reloading import own_bundle
from tests.support.reports import named_by, predecessors
from tests.support.servers import HOST, Redis, free_port, scripted_pacs
from worker.cli import app
from worker.db.database import Database
from worker.db.states import UNFINISHED
from worker.db.tables import Job, Study
from worker.delivery import outbox
from worker.intake.reloading import processes
from worker.settings.loading import load_settings

PAGE = (ROOT / "docs/changing-models.md").read_text()


class Reader:
    """Someone who does what the page says: saves its files, edits the settings, and types its commands."""

    def __init__(self, installation):
        self.installation = installation
        self.sections = iter(section for section in PAGE.split("\n## ") if "```" in section)

    def follow(self, heading):
        """Carry out the next section, and return what its commands printed."""
        section, printed = next(self.sections), []
        assert section.startswith(heading)
        for kind, text in re.findall(r"(?s)```(\w+)\n(.*?)```", section):
            if kind == "console":
                printed += [self.type(line.removeprefix("$ wetread ")) for line in text.splitlines()]
            elif kind == "csv" or "weights" in text:
                (self.installation.folder / ("labels.csv" if kind == "csv" else "card.toml")).write_text(text)
            else:
                self.edit(tomllib.loads(text))
        return printed

    def edit(self, keys):
        config = self.installation.config
        config.write_text(tomli_w.dumps(tomllib.loads(config.read_text()) | keys))

    def type(self, command, status=0):
        """The command runs in this process, which has torch loaded already."""
        variables = {"WETREAD_CONFIG": str(self.installation.config)}
        with mock.patch("worker.logs.configure"), mock.patch("signal.signal"):
            run = CliRunner().invoke(app, shlex.split(command), env=variables, catch_exceptions=False)
        assert run.exit_code == status, run.output
        return run.stdout


def following(database):
    with database.read() as session:
        return processes.running(session)


def jobs_in(database, *conditions):
    """Far cheaper than `wetread jobs`, for something that is asked many times a second."""
    with database.read() as session:
        query = select(Job.id, Study.study_uid).join(Study).where(*conditions).order_by(Job.id)
        return dict(session.execute(query).all())


@contextmanager
def steady_flow(installation, database, accessions):
    """A study arrives twice a second. While the worker is busy it is a CT, so that trials get their turn.

    A film takes the next of `accessions`, if there is one.
    """
    stop, films = Event(), []

    def send():
        while not stop.wait(0.5):
            read = jobs_in(database, Job.status == "done").values()
            if jobs_in(database, Job.status.in_(UNFINISHED)) or not set(films).issubset(read):
                study = film(Modality="CT", AccessionNumber="CT")
            else:
                study = film(AccessionNumber=accessions.pop(0) if accessions else f"B{len(films)}")
                films.append(study.StudyInstanceUID)
            installation.send(saved(study, installation.folder))  # It asserts that nothing is refused.

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield films, sending
        finally:
            stop.set()
        sending.result()


@pytest.fixture
def hospital(tmp_path, new_database, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(tiny_onnx(outputs=2, bias=5), "net.onnx")
    shutil.copytree(own_bundle("old", -5), "bundles/tb.site")
    with Redis() as redis, scripted_pacs(port := free_port()) as received:
        top = (
            f'database_url = "{new_database()}"\nbroker_url = "{redis.url}"\nworker.heat_maps = false\n'
            'routes = [{ name = "films", model = "chest", tags = { Modality = "CR" } }]'
        )
        pacs = f'[[destinations]]\nname = "pacs"\nae_title = "PACS"\nhost = "{HOST}"\nport = {port}'
        with Installation(tmp_path, top, pacs, console=True) as installation:
            worker, listener = installation.start("work"), installation.start("listen")
            installation.wait(worker, lambda: "the worker is ready" in installation.log.read_text())
            with closing(Database(load_settings(installation.config))) as database:
                installation.wait(listener, lambda: len(following(database)) == 3)
                yield installation, database, listener, worker, received


def test_the_page_from_top_to_bottom(hospital):
    installation, database, listener, worker, received = hospital
    reader, shipped = Reader(installation), find_bundle("chest").digest

    def done(bundle, trial=""):
        """The study of each job that a bundle has finished, by the job's number."""
        return jobs_in(database, Job.bundle == bundle, Job.trial == trial, Job.status == "done")

    def wait(condition):
        installation.wait(listener, lambda: (sending.done() and sending.result()) or condition())

    def delivered():
        with database.read() as session:
            return outbox.next_due_at(session, "pacs") is None

    reader.follow("1. Import")
    candidate = find_bundle("./bundles/chest.next").digest
    family = psutil.Process(worker.pid).children(recursive=True)
    with steady_flow(installation, database, to_label := []) as (films, sending):
        reloaded, _ = reader.follow("2. Try it")
        assert set(re.findall(r"Reloaded the (\w+)", reloaded)) == {"listener", "console", "worker"}
        to_label += ["A1001", "A1002", "A1003"]  # Only now is the trial sure to read them.
        wait(lambda: jobs_in(database, Job.trial == candidate, Job.status == "done", Study.accession == "A1003"))
        _, compared = reader.follow("3. Compare")
        assert re.search(r"(?s)Against the labels.*effusion +\d", compared)
        assert "<svg" in (installation.folder / "trial.html").read_text()

        assert "Switched chest: bundle from chest.nih" in reader.follow("4. Switch")[0]
        wait(lambda: len(done(candidate)) >= 2)
        _, history = reader.follow("5. Roll back")
        assert len(history.splitlines()) == 4
        wait(lambda: max(done(shipped)) > max(done(candidate)) and delivered())
        reader.follow("6. Repair")
        before = len(films)
        wait(lambda: len(films) > before)
    wait(lambda: set(done(shipped).values()) == set(films) and not jobs_in(database, Job.status.in_(UNFINISHED)))
    replayed, _ = reader.follow("7. Prove")
    assert f": {len(jobs_in(database, Job.status == 'done'))} identical, 0 within" in replayed

    def sent(modality):
        return [one for one in map(dcmread, map(BytesIO, received)) if one.Modality == modality]

    bad = {one.SOPInstanceUID: one.StudyInstanceUID for one in sent("SR") if candidate in one.to_json()}
    assert set(bad.values()) == set(done(candidate).values())
    assert set(bad.values()).isdisjoint(done(candidate, trial=candidate).values())
    wait(lambda: {uid for note in sent("KO") for _, uid in named_by(note)} == set(bad) and delivered())
    assert set().union(*map(predecessors, sent("SR"))) == set(bad)

    # A model that no process knew when it started.
    reader.follow("A model under a new name")
    installation.send(saved(film(Modality="OT"), installation.folder), called="WETREAD_TB")
    wait(lambda: done(find_bundle("./bundles/tb.site").digest))
    assert ": 1 identical" in reader.type("replay --model tb")
    assert (next(reader.sections, None), jobs_in(database, Job.attempts > 1)) == (None, {})

    # SIGHUP, as `pkill -HUP` sends it to every process of a worker.
    reader.edit({"default_routes": False})
    assert "differs from what the listener" in reader.type("status", status=1)
    for process in (worker, *family):
        process.send_signal(signal.SIGHUP)
    wait(lambda: "SIGHUP: Reloaded the listener" in installation.log.read_text())
    assert "All is well" in reader.type("status")
    assert psutil.Process(worker.pid).children(recursive=True)[:1] == family[:1]
    assert all(process.status() != psutil.STATUS_ZOMBIE for process in family)

    # With a file that is refused, even a new worker has the old settings.
    installation.config.write_text(f"{(valid := installation.config.read_text())}\nroutes = [")
    listener.send_signal(signal.SIGHUP)
    family[0].kill()
    wait(lambda: installation.log.read_text().count("the worker is ready") == 2)
    wait(lambda: "the old settings stay" in installation.log.read_text())
    installation.config.write_text(valid)
