"""What the listener calls for each object: keep it, whatever it turns out to be."""

from dataclasses import dataclass
from datetime import timedelta

from dicom_node.errors import UnreadableError
from dicom_node.header import Header
from dicom_node.listener import Arrival
from dicom_node.rejections import read_note
from worker import durable
from worker.custody import Custody, Files
from worker.ledger import instances
from worker.ledger.tables import now
from worker.router import Order, Router
from worker.routes import no_route_reason


@dataclass(frozen=True)
class Intake:
    custody: Custody
    router: Router
    quiet_time: timedelta

    def keep(self, arrival: Arrival) -> int:
        """Returns the study's id, once the file is in the spool and its row is committed."""
        header, orders, reason = self._route(arrival)
        note = header and read_note(header, arrival.path)
        with self.custody.adding(Files([arrival.sha256]), arrival.path) as session:
            study = instances.admit(session, arrival, header, orders, reason, now() + self.quiet_time)
            if note:
                instances.reject(session, study, note, now() + self.quiet_time)
            durable.move(arrival.path, self.custody.folder.instance(arrival.sha256))
        return study.id

    def _route(self, arrival: Arrival) -> tuple[Header | None, dict[str, Order], str | None]:
        try:
            header = Header.read(arrival.path)
        except UnreadableError as error:
            return None, {}, str(error)
        orders = self.router.orders(header, arrival.calling_ae, arrival.called_ae)
        return header, orders, None if orders else no_route_reason(header)
