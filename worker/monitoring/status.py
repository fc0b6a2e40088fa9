"""The service behind `wetread status`."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from worker.db.tables import now
from worker.intake.reloading import processes
from worker.monitoring.activity import Activity, Pair
from worker.monitoring.health import Problem, ProblemKind, problems
from worker.monitoring.snapshot import Snapshot, take_snapshot
from worker.routing.router import routed_models
from worker.service import Service
from worker.storage.local import DataFolder

_NO_LISTENER = "no listener is running, so nothing is received or sent: start `wetread serve` or `wetread listen`"


@dataclass(frozen=True)
class StatusReport:
    """What needs attention, what is waiting now, and what has happened lately."""

    problems: list[Problem]
    present: Snapshot
    past: Activity

    def as_json(self) -> dict[str, Any]:
        """The report as `wetread status --json` prints it."""
        return {
            "problems": [problem.text for problem in self.problems],
            **asdict(self.present),
            "results": _nested(self.past.results),
            "deliveries": _nested(self.past.deliveries),
            "assessed": _nested(self.past.assessed),
            "flagged": _nested(self.past.flagged),
            "mean_seconds": _nested(self.past.mean_seconds()),
        }


class StatusService(Service):
    """The state of the installation."""

    def present(self) -> tuple[Snapshot, list[Problem]]:
        """The present state, and what in it needs attention."""
        settings = self.settings
        routed = routed_models(settings.routes_in_force, DataFolder.of(settings).routed_bundle, settings.models)
        with self.database.read() as session:
            snapshot = take_snapshot(session, settings, routed)
        return snapshot, problems(snapshot, settings)

    def report(self, period: timedelta) -> StatusReport:
        """The present state, with the activity of this period up to now."""
        snapshot, found = self.present()
        with self.database.read() as session:
            if not processes.running(session, processes.Role.LISTENER):  # Its own pages could never report that.
                found.insert(0, Problem(ProblemKind.NO_LISTENER, "", _NO_LISTENER))
            # Only a command reads the settings file anew, so only it can find that a listener runs other settings.
            found += [Problem(ProblemKind.SETTINGS, "", text) for text in processes.differences(session, self.settings)]
            return StatusReport(found, snapshot, Activity.since(session, now() - period))


def _nested(values: dict[Pair, Any]) -> dict[str, dict[str, Any]]:
    nested: dict[str, dict[str, Any]] = {}
    for (outer, inner), value in sorted(values.items()):
        nested.setdefault(outer, {})[inner] = value
    return nested
