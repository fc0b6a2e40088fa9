"""Our user (SCU) of C-FIND and C-MOVE (PS3.4 annex C; PS3.7 sections 9.1.2 and 9.1.4)."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset
from pynetdicom import Association

from dicom_node.dataset.header import Header
from dicom_node.errors import PeerError, RefusedError
from dicom_node.net.peers import Peer, limited

log = logging.getLogger(__name__)

FIND, MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"
"""The SOP classes of the Study Root information model."""
_LEVELS = (("STUDY", "StudyInstanceUID"), ("SERIES", "SeriesInstanceUID"), ("IMAGE", "SOPInstanceUID"))
"""Its levels, each with its unique key (PS3.4 section C.6.2.1)."""
_PENDING = (0xFF00, 0xFF01)
_TOO_MANY = (0xFE00, 0xA700)
"""The statuses "cancelled" and "out of resources". Archives give them when a search has too many matches."""
_DAY_SECONDS = 24 * 3600
_UNKNOWN_DESTINATION = 0xA801
_ANSWER_SECONDS = 1800
"""How long we wait for an answer. A study may have to come from tape."""
_EXCHANGE_SECONDS = {FIND: _ANSWER_SECONDS, MOVE: _DAY_SECONDS}
"""How long a whole association may last."""
_UIDS_PER_MOVE = 500
"""A list of UIDs is one value, and that holds 64 kB at most."""


@dataclass(frozen=True)
class Archive:
    """A PACS that we search and fetch studies from, and the AE title that we call it with."""

    peer: Peer
    calling_ae: str

    def find(self, key: date | str, modalities: Collection[str]) -> list[str]:
        """The Study Instance UIDs of a day or of an accession number. With `modalities`, only those that have one."""
        return [match.study_uid for match in self.studies(key, modalities)]

    def studies(self, key: date | str, modalities: Collection[str] = (), asking: Sequence[str] = ()) -> list[Header]:
        """What the archive says of each study that `find` would name. `asking` are the keywords of more to ask for."""
        matches = []
        for modality in modalities or [""]:  # One search for each, since not every archive takes a list.
            query = _query("", asking=asking)
            query.StudyDate = f"{key:%Y%m%d}" if isinstance(key, date) else None
            query.AccessionNumber = None if isinstance(key, date) else key
            query.ModalitiesInStudy = modality
            matches += self._search(query, 0, _DAY_SECONDS)
        fitting = {match.study_uid: match for match in matches if match.study_uid and _fits(match, key, modalities)}
        return list(fitting.values())

    def series(self, study_uid: str, asking: Sequence[str]) -> list[Header]:
        """What the archive says of each series of a study."""
        return self._list(_query(study_uid, "", asking=asking), "SeriesInstanceUID")

    def objects(self, study_uid: str, series_uid: str) -> list[Header]:
        """The SOP Instance UID and, if the archive says it, the class of each object of a series."""
        return self._list(_query(study_uid, series_uid, "", asking=["SOPClassUID"]), "SOPInstanceUID")

    def _list(self, query: Dataset, unique_key: str) -> list[Header]:
        """All matches. Raises RefusedError if the archive does not search at that level, or cuts its answer short."""
        matches, status = self._ask(query)
        if status != 0:
            raise RefusedError(f"{self.peer} ended the search with status 0x{status:04X}")
        return [match for match in matches if match.text(unique_key)]

    def _ask(self, query: Dataset) -> tuple[list[Header], int]:
        """The matches of one C-FIND, and its last status."""
        with self._associated(FIND) as association:
            *answers, (end, _) = association.send_c_find(query, FIND)
        return [Header(match) for _, match in answers if match], self._status(end)

    def _search(self, query: Dataset, first: int, last: int) -> list[Header]:
        """The matches between two seconds of the day. If the archive cuts its answer short, each half is asked for."""
        query.StudyTime = _time_range(first, last)
        matches, status = self._ask(query)
        if status == 0:
            return matches
        was_cut_short = bool(matches) or status in _TOO_MANY
        if not was_cut_short or last - first <= 1:
            raise RefusedError(f"{self.peer} ended the search with status 0x{status:04X}")
        if not query.StudyTime:
            log.warning(
                "%s limits its answers, so it is asked by Study Time: a study with none may be missed", self.peer
            )
        middle = (first + last) // 2
        return matches + self._search(query, first, middle) + self._search(query, middle, last)

    def move(self, study_uid: str, to: str) -> int:
        """Ask the archive to send a study to the node with the AE title `to`. Returns how many objects it sent."""
        return self._move(_query(study_uid), to)

    def move_series(self, study_uid: str, series_uid: str, to: str, only: Sequence[str] = ()) -> int:
        """As `move`, for one series or, with `only`, for the objects of it that have these SOP Instance UIDs."""
        parts = ["\\".join(only[start : start + _UIDS_PER_MOVE]) for start in range(0, len(only), _UIDS_PER_MOVE)]
        queries = [_query(study_uid, series_uid, part) for part in parts] or [_query(study_uid, series_uid)]
        return sum(self._move(query, to) for query in queries)

    def _move(self, query: Dataset, to: str) -> int:
        with self._associated(MOVE) as association:
            answers = association.send_c_move(query, to, MOVE)
            last = next(answer for answer, _ in answers if answer.get("Status") not in _PENDING)
        status = self._status(last)
        if status == _UNKNOWN_DESTINATION:
            raise PeerError(f"{self.peer} does not know the node {to}: add it there")
        if status != 0:
            cause = f"status 0x{status:04X}"
            if failed := last.get("NumberOfFailedSuboperations"):
                cause += f", and {failed} object(s) failed"
            raise RefusedError(cause)
        return int(last.get("NumberOfCompletedSuboperations") or 0)

    @contextmanager
    def _associated(self, sop_class: str) -> Iterator[Association]:
        with self.peer.associated(self.calling_ae, [sop_class], _ANSWER_SECONDS) as association:
            if not association.is_established:
                raise PeerError(f"{self.peer} does not offer query and retrieve to {self.calling_ae}")
            with limited(association, _EXCHANGE_SECONDS[sop_class]):
                yield association

    def _status(self, answer: Dataset) -> int:
        if "Status" not in answer:
            raise PeerError(f"{self.peer} broke off the association: does it let {self.calling_ae} query and retrieve?")
        return int(answer.Status)


def _fits(match: Header, key: date | str, modalities: Collection[str]) -> bool:
    """Whether a match is what we asked for. An archive may ignore a key that it does not support."""
    its_modalities = set(match.values("ModalitiesInStudy"))
    if modalities and its_modalities and its_modalities.isdisjoint(modalities):
        return False
    if isinstance(key, date):
        return match.date("StudyDate") == key
    return match.text("AccessionNumber") == key


def _time_range(first: int, last: int) -> str:
    """A Study Time range between two seconds of the day (PS3.4 section C.2.2.2.5). It is empty for the whole day.

    Neighbouring ranges share a second, so that no fraction of a second falls between them.
    """
    start = _time(first) if first > 0 else ""
    end = _time(last) if last < _DAY_SECONDS else ""
    return f"{start}-{end}" if start or end else ""


def _time(second: int) -> str:
    return f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}"


def _query(*uids: str, asking: Sequence[str] = ()) -> Dataset:
    """The identifier of a request for a study, for one of its series, or for objects of that series.

    An empty last UID matches everything at its level, and asks for the UIDs. `asking` are more keywords to ask for.
    """
    query = Dataset()
    for keyword in asking:
        setattr(query, keyword, None)
    for (level, unique_key), uid in zip(_LEVELS, uids, strict=False):
        query.QueryRetrieveLevel = level
        setattr(query, unique_key, uid)
    return query
