"""Verifying the audit chain in the background. It reads every file, which takes far longer than a request may."""

import itertools
import logging
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from worker.admin.audit_log import AuditService
from worker.audit.proof.checkpoints import read_checkpoints, signature_problems
from worker.audit.verify import Verification
from worker.db.tables import now
from worker.errors import ConflictError, InvalidRequestError
from worker.logs import describe

log = logging.getLogger(__name__)

_MAX_LISTED = 100
_CHECKPOINT_FIRST = re.compile(r"\s*[0-9]{1,18}:[0-9a-fA-F]{64}(\s|$)")


@dataclass
class VerificationRun:
    """One verification. The chain is sound only if it has `ended_at`, no `error`, and no `problem_count`."""

    operator: str
    started_at: datetime
    total: int
    """The number of records when it began."""
    checkpoints: int
    ended_at: datetime | None = None
    records: int = 0
    files: int = 0
    head: str = ""
    problem_count: int = 0
    problems: list[str] = field(default_factory=list)
    """The first hundred."""
    error: str | None = None
    """Why it could not be finished."""


class Verifier:
    """Runs one verification at a time, and keeps the last one's outcome until the console ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: tuple[VerificationRun, Verification] | None = None

    def start(self, audit: AuditService, checkpoints: str = "") -> None:
        """Begin a verification for the service's actor. `checkpoints` has one on each line, if any."""
        if checkpoints.strip() and not _CHECKPOINT_FIRST.match(checkpoints):  # Other text would be taken for a path.
            raise InvalidRequestError("a checkpoint is NUMBER:HASH, as `wetread audit head` prints it")
        kept = read_checkpoints(checkpoints) if checkpoints.strip() else []
        with self._lock:
            if self._latest and not self._latest[0].ended_at:
                raise ConflictError("a verification is already running")
            run = VerificationRun(audit.actor.name, now(), audit.head().record, len(kept))
            walk = audit.verification(one.checkpoint for one in kept)
            self._latest = run, walk
            problems = itertools.chain(signature_problems(kept, None), walk.problems())
            threading.Thread(target=_verify, args=(run, problems), daemon=True).start()

    def latest(self) -> VerificationRun | None:
        """The running verification as it stands, or else the last one."""
        if self._latest is None:
            return None
        run, walk = self._latest
        return replace(run, records=walk.records, files=walk.files, head=str(walk.head))


def _verify(run: VerificationRun, problems: Iterable[str]) -> None:
    try:
        for problem in problems:
            run.problem_count += 1
            if len(run.problems) < _MAX_LISTED:
                run.problems.append(problem)
    except Exception as error:  # Whatever stopped it, it must not pass for finished.
        run.error = describe(error)
        log.error("console: the verification stopped: %s", run.error)
    run.ended_at = now()
