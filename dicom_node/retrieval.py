"""The C-FIND and C-MOVE user, at study level."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset
from pynetdicom import Association

from dicom_node.errors import PeerError, RefusedError
from dicom_node.header import Header
from dicom_node.peers import Peer

FIND, MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"
_PENDING = (0xFF00, 0xFF01)
_UNKNOWN_DESTINATION = 0xA801
_ANSWER_SECONDS = 1800
"""A study may have to come from tape."""


@dataclass(frozen=True)
class Archive:
    peer: Peer
    calling_ae: str

    def find(self, key: date | str, modalities: Collection[str]) -> list[str]:
        """The studies of a day or of an accession number. An archive may ignore a key, so each match is checked."""
        day, accession = (key, None) if isinstance(key, date) else (None, key)
        query = _query("")
        query.StudyDate, query.AccessionNumber, query.ModalitiesInStudy = day and f"{day:%Y%m%d}", accession, None
        with self._associated(FIND) as association:
            *matches, (last, _) = association.send_c_find(query, FIND)
        if (status := self._status(last)) != 0:
            raise RefusedError(f"{self.peer} ended the search with status 0x{status:04X}")
        fitting = (
            header.study_uid
            for header in (Header(match) for _, match in matches if match)
            if (header.date("StudyDate") == day if day else header.text("AccessionNumber") == accession)
            and not (modalities and (has := set(header.values("ModalitiesInStudy"))) and has.isdisjoint(modalities))
        )
        return [study for study in dict.fromkeys(fitting) if study]

    def move(self, study_uid: str, to: str) -> int:
        """Has the archive send a study to the node of that title. Returns how many objects it sent."""
        with self._associated(MOVE) as association:
            answers = association.send_c_move(_query(study_uid), to, MOVE)
            last = next(answer for answer, _ in answers if answer.get("Status") not in _PENDING)
        if (status := self._status(last)) == _UNKNOWN_DESTINATION:
            raise PeerError(f"{self.peer} does not know the node {to}: add it there")
        if status != 0:
            failed = last.get("NumberOfFailedSuboperations")
            raise RefusedError(f"status 0x{status:04X}{f', and {failed} object(s) failed' * bool(failed)}")
        return int(last.get("NumberOfCompletedSuboperations") or 0)

    @contextmanager
    def _associated(self, sop_class: str) -> Iterator[Association]:
        with self.peer.associated(self.calling_ae, [sop_class], _ANSWER_SECONDS) as association:
            if not association.is_established:
                raise PeerError(f"{self.peer} does not offer query and retrieve to {self.calling_ae}")
            yield association

    def _status(self, answer: Dataset) -> int:
        if "Status" not in answer:
            raise PeerError(f"{self.peer} broke off the association: does it let {self.calling_ae} query and retrieve?")
        return int(answer.Status)


def _query(study_uid: str) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel, query.StudyInstanceUID = "STUDY", study_uid
    return query
