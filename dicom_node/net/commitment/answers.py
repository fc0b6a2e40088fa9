"""An archive's answer to a request for commitment: an N-EVENT-REPORT (PS3.4 section J.3.3)."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from pydicom.uid import UID
from pynetdicom import evt

log = logging.getLogger(__name__)

PUSH_MODEL = UID("1.2.840.10008.1.20.1")
"""The SOP class."""
_SUCCESS, _PROCESSING_FAILURE, _INVALID_ARGUMENT = 0x0000, 0x0110, 0x0115
"""Statuses of PS3.7 annex C."""


@dataclass(frozen=True)
class CommitmentAnswer:
    """Which objects of one request an archive commits to keeping, by their SOP Instance UIDs."""

    transaction_uid: str
    ae_title: str
    """Of the node that answered."""
    committed: Collection[str]
    failed: Mapping[str, int]
    """For each object that it does not commit, the Failure Reason (PS3.3 C.14.1.1)."""


class AnswerKeeper(Protocol):
    """Where the listener takes the answers that come on an association of their own."""

    def expects(self, ae_title: str) -> bool:
        """Whether a node has been asked, and has not answered."""

    def keep(self, answer: CommitmentAnswer) -> None:
        """Record an answer for good."""


def on_report(event: evt.Event, keep: Callable[[CommitmentAnswer], None]) -> tuple[int, None]:
    """pynetdicom's handler of an N-EVENT-REPORT. The archive hears success only once its answer is kept."""
    ae_title = str(event.assoc.remote["ae_title"])
    try:
        report = event.event_information
        committed = {str(item.ReferencedSOPInstanceUID) for item in report.get("ReferencedSOPSequence") or ()}
        failed = {
            str(item.ReferencedSOPInstanceUID): int(item.get("FailureReason") or _PROCESSING_FAILURE)
            for item in report.get("FailedSOPSequence") or ()
        }
        answer = CommitmentAnswer(str(report.TransactionUID), ae_title, committed.difference(failed), failed)
    except Exception:  # pydicom's errors are of many types.
        log.warning("an answer on Storage Commitment from %r cannot be parsed", ae_title)
        return _INVALID_ARGUMENT, None
    try:
        keep(answer)
    except Exception as error:  # Whatever the cause, the archive will be asked again.
        log.warning("an answer on Storage Commitment from %r could not be kept (%s)", ae_title, type(error).__name__)
        return _PROCESSING_FAILURE, None
    return _SUCCESS, None
