"""SIGHUP, which asks for a reload as `wetread reload` does."""

import logging
import signal
import subprocess
import threading
from pathlib import Path

from worker.processes.supervisor import COMMAND

log = logging.getLogger(__name__)

_LONGEST_SECONDS = 900


def reload_on_hangup(config: Path | None) -> None:
    """From now on, run `wetread reload` at each SIGHUP, and log what it says.

    It is a process of its own because it loads new bundles to test them, and the listener loads no model.
    """
    turn = threading.Lock()
    command = [*COMMAND, "reload", *([f"--config={config}"] if config else [])]

    def reload() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])  # The command inherits this.
        with turn:
            try:
                run = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_LONGEST_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                log.error("SIGHUP: no reload: %s", error)
                return
        for line in (run.stdout + run.stderr if run.returncode else run.stdout).splitlines():
            log.log(logging.ERROR if run.returncode else logging.INFO, "SIGHUP: %s", line)

    signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=reload, name="reload", daemon=True).start())
