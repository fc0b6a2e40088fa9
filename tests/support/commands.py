"""The `wetread` command, run as a user runs it."""

import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from typer.main import get_command

from tests.support.jobs import all_jobs
from tests.support.servers import HOST, free_port, storescu, wait_for
from worker.cli import app
from worker.db.database import Database
from worker.settings.loading import load_settings

WETREAD = Path(sys.executable).with_name("wetread")
CHEST_ONLY = 'routes = [{ name = "all", model = "chest" }]\n'


def wetread(*arguments, timeout=600, **options):
    return subprocess.run([WETREAD, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options)


def assert_parses(arguments):
    """The command and its options exist, and take such values. It is not run."""
    command, rest = get_command(app), list(arguments)
    while rest and rest[0] in getattr(command, "commands", ()):
        command = command.commands[rest.pop(0)]
    assert not command.make_context(command.name, rest).args
    assert command.callback, arguments


def json_lines(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


def peak_megabytes(pid):
    return round(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6)


class Installation(ExitStack):
    """A settings file, its data folder, and the processes started on them."""

    def __init__(self, folder, top="", rest="", console=False):
        super().__init__()
        self.folder, self.port, self.monitor, self.console = folder, free_port(), free_port(), free_port()
        self.config, self.log = folder / "wetread.toml", folder / "log"
        listener = f"[listener]\nport = {self.port}\nquiet_seconds = 0.3"
        self.config.write_text(
            f'data_dir = "data"\nlog_level = "debug"\nmonitor.port = {self.monitor}\nconsole.port = {self.console}\n'
            f"console.enabled = {json.dumps(console)}\n{top}\n{listener}\n{rest}\n"
        )

    def run(self, *arguments, **options):
        return wetread(*arguments, "--config", self.config, **options)

    def start(self, command, *arguments, **options):
        process = self.enter_context(self._process([command, *map(str, arguments)], options))
        if command != "work":
            self.wait(process, lambda: socket.create_connection((HOST, self.port)).close() or True, OSError)
        return process

    def wait(self, process, condition, *ignoring):
        def check():
            assert process.poll() is None, self.log.read_text()
            assert "Traceback" not in self.log.read_text()
            return condition()

        return wait_for(check, ignoring=ignoring)

    def send(self, *paths, **options):
        run = storescu(self.port, *paths, **options)
        assert run.returncode == 0, run.stderr

    def jobs(self):
        database = Database(load_settings(self.config))
        rows = all_jobs(database)
        database.engine.dispose()
        return rows

    def settled(self, count):
        """The jobs, once there are `count` of them with nothing left to do or send."""

        def check():
            jobs = self.jobs()
            busy = any(job["status"] in ("queued", "running") or job["undelivered"] for job in jobs)
            return len(jobs) >= count and not busy and jobs

        return wait_for(check)

    @contextmanager
    def _process(self, command, options):
        with self.log.open("a") as log:
            process = subprocess.Popen([WETREAD, *command, "--config", self.config], stdout=log, stderr=log, **options)
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(90)
            finally:
                process.kill()
                print(self.log.read_text())
