"""The supervisor, which keeps one worker process alive.

A socket joins the two. Through it the worker says when it is ready, and learns that the supervisor has died.
"""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from worker import logs
from worker.settings import Settings
from worker.settings.loading import hand_over, load_settings, take_over

if TYPE_CHECKING:
    from worker.intake.reloading.in_force import InForce

log = logging.getLogger(__name__)

COMMAND = (sys.executable, "-P", "-m", "worker")
"""The `wetread` command, from the code that this process runs."""
_POLL_SECONDS, _RESTART_SECONDS, _MAX_RESTART_SECONDS = 0.25, 1, 30
_LAST_BATCH_SECONDS = 30
"""How long a worker has once it is told to stop. Then it is killed, and its leases bring its jobs back."""
_CAUSES: dict[int, str] = {
    signal.SIGKILL: " (it was killed, perhaps for lack of memory)",
    signal.SIGALRM: " (it passed its time limit)",
}


def supervise(
    arguments: Sequence[str],
    stop: threading.Event,
    on_stop: Callable[[], None] = lambda: None,
    ready: threading.Event | None = None,
    in_force: "InForce | None" = None,
) -> int:
    """Run `wetread work` until `stop`, again whenever it dies. Returns the exit status for this process.

    If the first worker ends before it is ready, it has said why, and starting another would not help.
    Later ones that do not get ready are started at growing intervals.
    `on_stop` is called while the worker finishes its batch. Each worker gets the settings that are `in_force`. Without
    them, it reads the file.
    """
    ever_ready, ready = False, ready or threading.Event()
    pause = _RESTART_SECONDS
    while not stop.is_set():
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                command = ["work", *arguments, f"--supervisor={theirs.fileno()}"]
                child = start_child(command, in_force.settings if in_force else None, [theirs.fileno()])
            alive = True
            while alive and not stop.wait(_POLL_SECONDS):
                alive = child.poll() is None  # Asked first, so that one that was ready only briefly is still heard.
                if not ready.is_set() and select.select([ours], [], [], 0)[0] and ours.recv(1):
                    ever_ready, pause = True, _RESTART_SECONDS
                    ready.set()
                    log.info("the worker is ready")
            ready.clear()
            child.terminate()
            deadline = time.monotonic() + _LAST_BATCH_SECONDS
            if stop.is_set():
                on_stop()
            status = _end(child, deadline)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # Children that a killed Celery worker left behind.
        if not stop.is_set():
            if not ever_ready and status > 0:
                return status
            log.error("the worker ended with status %d%s: starting another", status, _CAUSES.get(-status, ""))
            stop.wait(pause)
            pause = min(2 * pause, _MAX_RESTART_SECONDS)
    return 0


def start_child(
    arguments: Sequence[str], settings: Settings | None, descriptors: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Start a `wetread` command in a process group of its own. It finds the `settings` with `child_settings`.

    The child and its own children never get SIGHUP, which would end them. They learn of a reload from the database.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        child = subprocess.Popen([*COMMAND, *arguments], pass_fds=descriptors, stdin=subprocess.PIPE, process_group=0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    assert child.stdin
    with suppress(BrokenPipeError), child.stdin:
        child.stdin.write(hand_over(settings) if settings else b"")
    return child


def child_settings(config: Path | None, device: str | None = None) -> Settings:
    """In a child process: the settings that its parent handed over, or else the file's. Also sets up logging."""
    content = sys.stdin.buffer.read()
    settings = take_over(content, device) if content else load_settings(config, device)
    logs.configure(settings.log_level, settings.log_format)
    return settings


def _end(child: subprocess.Popen[bytes], deadline: float) -> int:
    """The worker's exit status, once it has ended or been killed."""
    try:
        return child.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        log.warning("the worker has not finished its batch, and is killed: its jobs will run again")
        child.kill()
    with suppress(subprocess.TimeoutExpired):  # A process that waits for a driver or a disk may outlast SIGKILL.
        child.wait(_RESTART_SECONDS)
    return -signal.SIGKILL


def attach(descriptor: int) -> Callable[[], None]:
    """Connect a worker to its supervisor, so that it ends if that does. Returns the function that says "ready"."""
    link = socket.socket(fileno=descriptor)
    link.set_inheritable(False)

    def follow() -> None:
        with suppress(OSError):
            link.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow, daemon=True).start()
    return lambda: link.sendall(b"!")
