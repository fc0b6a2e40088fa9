"""The processes that follow reloads, as the database lists them, and how a settings file differs from what they run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from models.bundle.folders import find_bundle, is_folder
from models.errors import ModelError
from worker.db.tables import RunningProcess, now
from worker.settings import RELOADED, Settings

LIFE = timedelta(seconds=30)
"""How long a process counts as running after its last sign of life."""


class Role(StrEnum):
    """The kinds of process that follow reloads."""

    LISTENER = "listener"
    CONSOLE = "console"
    WORKER = "worker"


def is_alive() -> ColumnElement[bool]:
    """The condition that a process still runs. A time too far ahead is from before the clock was put back."""
    return RunningProcess.good_until.between(now(), now() + 2 * LIFE)


def running(session: Session, role: Role | None = None) -> Sequence[RunningProcess]:
    """The running processes of one role, or of all."""
    query = select(RunningProcess).where(is_alive()).order_by(RunningProcess.name)
    return session.scalars(query.where(RunningProcess.role == role) if role else query).all()


def edited_keys(settings: Settings, process: RunningProcess) -> list[str]:
    """The top-level keys in which the file of these settings differs from what a process runs."""
    if settings.file is None:
        return []
    ours: Mapping[str, str] = settings.file.digests
    return sorted(key for key in {*ours, *process.file_digests} if ours.get(key) != process.file_digests.get(key))


def differences(session: Session, settings: Settings) -> list[str]:
    """Sentences on how the file of these settings differs from what the listeners run, and on what to do."""
    found = []
    for listener in running(session, Role.LISTENER) if settings.file else ():
        edited, differs = edited_keys(settings, listener), f"the settings file differs from what {listener.name} runs"
        if waiting := [key for key in edited if key in RELOADED] or _replaced_bundles(settings, listener):
            refused = f". It refused the last reload: {listener.refusal}" if listener.refusal else ""
            found.append(f"{differs}, in {', '.join(waiting)}: run `wetread reload`{refused}")
        if fixed := [key for key in edited if key not in RELOADED]:
            found.append(f"{differs}, in {', '.join(fixed)}: that needs a restart")
    return found


def _replaced_bundles(settings: Settings, listener: RunningProcess) -> list[str]:
    """The folders that hold another bundle than they did when the listener read them."""
    replaced = []
    for name in sorted(filter(is_folder, settings.named_bundles)):
        with suppress(ModelError):  # A missing bundle is reported on its own.
            if find_bundle(name).digest not in listener.bundles:
                replaced.append(f"the bundle {name}")
    return replaced
