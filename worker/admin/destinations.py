"""The service for results that wait for a destination which has left the settings."""

from sqlalchemy.orm import Session

from worker.delivery import destinations, outbox
from worker.errors import ConflictError, NotFoundError
from worker.service import Service


class DestinationService(Service):
    """What an operator can say has become of a former destination."""

    def rename(self, old: str, new: str) -> None:
        """Send what waits for a former destination, and its future rejection notes, to one in the settings."""
        if new not in self.settings.wanted_objects:
            raise NotFoundError(f"there is no destination {new!r} in the settings")
        with self.database.write() as session:
            self._require_former(session, old)
            destinations.rename(session, {old: new}, self.actor)

    def drop(self, old: str) -> int:
        """Cancel what waits for a former destination, and queue nothing more for it. Returns the objects' count."""
        with self.database.write() as session:
            self._require_former(session, old)
            destinations.drop(session, old, self.actor)
            return outbox.cancel_for(session, old, "an operator dropped its destination")

    def _require_former(self, session: Session, name: str) -> None:
        if name in self.settings.wanted_objects:
            raise ConflictError(f"the destination {name!r} is still in the settings")
        if not outbox.has_rows_for(session, name):
            raise NotFoundError(f"no result was ever queued for a destination {name!r}")
