"""The service that asks every process to reload its settings, and lists the switches that there have been."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from models.bundle.folders import Bundle
from models.errors import ModelError
from worker.audit import chain, events
from worker.db.states import JobStatus
from worker.db.tables import AuditRecord, Job, ReloadRequest
from worker.errors import ChangedRecordError, SettingsError, UnavailableError
from worker.intake.reloading import processes, switches
from worker.intake.reloading.following import checked
from worker.routing.router import Router
from worker.service import Service

_WAIT_SECONDS = 60
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Switch:
    """One `switched` record of the audit chain."""

    record: int
    at: str
    event: events.Switched

    @property
    def changes(self) -> list[str]:
        """What changed, in words."""
        before, after = _in_words(self.event.before), _in_words(self.event.after)
        return [f"{part} from {before[part]} to {after[part]}" for part in before if before[part] != after[part]]


@dataclass(frozen=True)
class ReloadOutcome:
    """What came of one reload request."""

    answers: dict[str, str | None]
    """For each process: None if it runs the new settings, and otherwise why it does not."""
    switches: list[Switch]
    differences: list[str]
    """How the file still differs from what the listeners run."""


class ReloadService(Service):
    """Reloads, and the switches that they make."""

    def reload(self, try_bundle: Callable[[Bundle], object]) -> ReloadOutcome:
        """Check this service's settings, have every process read its file again, and wait for their answers.

        `try_bundle` loads a bundle that is new here. If it raises ModelError, nothing is asked of any process.
        """
        router = checked(self.settings).router
        with self.database.read() as session:
            if not processes.running(session):
                raise UnavailableError("no listener or worker is running. One that starts reads the settings itself")
            untried = list(_untried(session, router))
        for bundle in untried:
            try:
                try_bundle(bundle)
            except ModelError as error:
                raise SettingsError(f"the bundle {bundle.folder} cannot be used: {error}") from error
        with self.database.write() as session:
            session.add(request := ReloadRequest(operator=self.actor.name))
            head = chain.head(session).record
        answers = self._answers(request.id)
        with self.database.read() as session:
            differences = processes.differences(session, self.settings)
        return ReloadOutcome(answers, self.switches(after=head), differences)

    def switches(self, after: int = 0) -> list[Switch]:
        """The switches after a record of the audit chain, oldest first."""
        found = []
        with self.database.read() as session:
            for record in chain.records(session, AuditRecord.id > after, AuditRecord.kind == "switched"):
                if not chain.is_intact(record):
                    raise ChangedRecordError(f"record {record.id} has been changed: run `wetread audit verify`")
                event = chain.event_of(record)
                assert isinstance(event, events.Switched)
                found.append(Switch(record.id, record.at, event))
        return found

    def _answers(self, request: int) -> dict[str, str | None]:
        """Wait for every running process. One that has died drops out when its sign of life runs out."""
        deadline, silent = time.monotonic() + _WAIT_SECONDS, f"it has not answered within {_WAIT_SECONDS} seconds"
        while True:
            with self.database.read() as session:
                running = processes.running(session)
                answers = {one.name: one.refusal if one.answered >= request else silent for one in running}
            if silent not in answers.values() or time.monotonic() > deadline:
                return answers
            time.sleep(_POLL_SECONDS)


def _untried(session: Session, router: Router) -> Iterator[Bundle]:
    """The bundles that would start to read, or to send results, and that have never finished a job here."""
    lineups = switches.served(session).values()
    live = {bundle.sha256 for lineup in lineups for bundle in lineup.live}
    on_trial = {bundle.sha256 for lineup in lineups for bundle in lineup.trials}
    for digest, bundle in router.bundles.items():
        unchanged = digest in live or (digest in on_trial and digest not in router.live)
        done = select(Job.id).where(Job.bundle == digest, Job.status == JobStatus.DONE).limit(1)
        if not unchanged and session.scalar(done) is None:
            yield bundle


def _in_words(lineup: events.Lineup) -> dict[str, str]:
    parts = {
        "bundle": [f"{bundle.name} ({bundle.sha256:.12})" for bundle in lineup.live],
        "trials": [f"{bundle.name} ({bundle.sha256:.12})" for bundle in lineup.trials],
        "disabled findings": lineup.disabled_findings,
    }
    return {part: " and ".join(names) or "none" for part, names in parts.items()}
