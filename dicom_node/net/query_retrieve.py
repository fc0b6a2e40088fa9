"""The C-FIND and C-MOVE user, at study level."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset
from pynetdicom import Association

from dicom_node.dataset.header import Header
from dicom_node.errors import PeerError, RefusedError
from dicom_node.net.peers import Peer

log = logging.getLogger(__name__)

FIND, MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"
_PENDING = (0xFF00, 0xFF01)
_TOO_MANY = (0xFE00, 0xA700)
"""Cancelled, and out of resources: how archives end a search that has more matches than they will give."""
_DAY_SECONDS = 24 * 3600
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
        matches = []
        for modality in modalities or [""]:  # Not every archive takes a list of them.
            query = _query("")
            query.StudyDate, query.AccessionNumber = day and f"{day:%Y%m%d}", accession
            query.ModalitiesInStudy = modality
            matches += self._search(query, 0, _DAY_SECONDS)
        fitting = (
            header.study_uid
            for header in matches
            if (header.date("StudyDate") == day if day else header.text("AccessionNumber") == accession)
            and not (modalities and (has := set(header.values("ModalitiesInStudy"))) and has.isdisjoint(modalities))
        )
        return [study for study in dict.fromkeys(fitting) if study]

    def _search(self, query: Dataset, first: int, last: int) -> list[Header]:
        """The matches between two seconds of the day. If the archive cuts its answer short, each half is asked for."""
        query.StudyTime = _time_range(first, last)
        with self._associated(FIND) as association:
            *answers, (end, _) = association.send_c_find(query, FIND)
        matches = [Header(match) for _, match in answers if match]
        if (status := self._status(end)) == 0:
            return matches
        if not (matches or status in _TOO_MANY) or last - first <= 1:
            raise RefusedError(f"{self.peer} ended the search with status 0x{status:04X}")
        if not query.StudyTime:
            log.warning(
                "%s limits its answers, so it is asked by Study Time: a study with none may be missed", self.peer
            )
        middle = (first + last) // 2
        return matches + self._search(query, first, middle) + self._search(query, middle, last)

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


def _time_range(first: int, last: int) -> str:
    """Open at either end of the day, and empty for all of it. Neighbours share a second, so no fraction is lost."""
    start, end = (
        f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}" if 0 < second < _DAY_SECONDS else ""
        for second in (first, last)
    )
    return f"{start}-{end}" if start or end else ""


def _query(study_uid: str) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel, query.StudyInstanceUID = "STUDY", study_uid
    return query
