"""Long commands draw a bar on a terminal, and what goes to a pipe stays as it is."""

import os
import pty
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.commands import WETREAD
from tests.support.year import SimulatedSite, stand_ins, year_settings

LINE = "[bold]not markup[/bold] :smile: " + "x" * 200
COMMAND = f"""
import logging
from models import progress

@progress.shown()
def command():
    logging.basicConfig(format="%(message)s")
    for number in progress.tracked(range(3), "Counting [sheep]"):
        print({LINE!r}, number, flush=True)
        logging.warning("logged %d", number)

command()
for _ in progress.tracked(range(3), "In the daemon"):
    pass
"""
PRINTED = [f"{LINE} {number}" for number in range(3)]
VARIABLES = {"TERM": "xterm", "COLUMNS": "100"}


def all_on(screen):
    written = b""
    with suppress(OSError):  # The command has closed the terminal.
        while chunk := os.read(screen, 2**16):
            written += chunk
    os.close(screen)
    return written


def on_terminal(command, stdout_too=False, **variables):
    """What a command writes to a terminal, without control codes, and what it writes to a pipe."""
    screen, terminal = pty.openpty()
    stdout = terminal if stdout_too else subprocess.PIPE
    env = os.environ | VARIABLES | variables
    with ThreadPoolExecutor(1) as pool, subprocess.Popen(command, stdout=stdout, stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = pool.submit(all_on, screen)
        try:
            piped, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    written = shown.result()
    assert process.returncode == 0, written
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", written.decode()), (piped or b"").decode()


def test_a_terminal_gets_the_bar_and_a_pipe_the_output():
    screen, piped = on_terminal([sys.executable, "-c", COMMAND])
    assert re.search(r"Counting \[sheep\].*3/3", screen)
    assert "In the daemon" not in screen
    assert "markup" not in screen
    assert piped.splitlines() == PRINTED


def test_lines_for_the_same_terminal_stand_whole_and_apart_from_the_bar():
    lines = on_terminal([sys.executable, "-c", COMMAND], stdout_too=True)[0].splitlines()
    assert [line for line in lines if "markup" in line] == PRINTED
    assert [line for line in lines if "logged" in line] == [f"logged {number}" for number in range(3)]


@pytest.mark.parametrize("variables", [{}, {"FORCE_COLOR": "1"}])
def test_with_no_terminal_nothing_is_drawn(variables):
    env = os.environ | VARIABLES | variables
    run = subprocess.run([sys.executable, "-c", COMMAND], capture_output=True, text=True, env=env, check=True)
    assert (run.stdout.splitlines(), run.stderr) == (PRINTED, "logged 0\nlogged 1\nlogged 2\n")


def test_commands_count_their_work_on_the_terminal(tmp_path):
    with stand_ins():
        site = SimulatedSite(year_settings(tmp_path / "data", 30, 30))
        site.live_through(0, 3)
    records = len(site.events())
    site.close()
    for arguments, bar, output in (
        (["audit", "verify"], f"Verifying records.* {records}/{records}", f"Verified {records} records"),
        (["jobs", "reread", "--since", "2024-12-31"], "Studies.* 3/3", "job "),
        (["prune", "--older-than", "1", "--yes"], "Removing inputs.* 3/3", "Removed 3 input(s)"),
    ):
        screen, piped = on_terminal([WETREAD, *arguments], WETREAD_DATA_DIR=str(site.folder.root))
        assert re.search(bar, screen)
        assert piped.startswith(output)
        assert "\x1b" not in piped
        assert not site.database.file.with_name("ledger.sqlite-wal").exists()  # The command has closed the database.
