"""The listener: our provider (SCP) of C-STORE and C-ECHO (PS3.4 annexes B and A; PS3.7 sections 9.1.1 and 9.1.5).

It streams each object to disk and hands it to a function that keeps it. pynetdicom's acceptor runs the protocol, with
the additions in the package `acceptor`.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from ssl import SSLContext
from typing import Generic, NamedTuple, TypeVar

from pydicom import Dataset
from pynetdicom import evt

from dicom_node.dataset.header import Header
from dicom_node.net.acceptor.association import StreamingAssociation
from dicom_node.net.acceptor.negotiation import commitment_context, narrow_contexts
from dicom_node.net.acceptor.server import AcceptorServer
from dicom_node.net.acceptor.uploads import Upload
from dicom_node.net.commitment.answers import PUSH_MODEL, AnswerKeeper, on_report
from dicom_node.net.peers import application_entity

log = logging.getLogger(__name__)

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
"""The statuses that we give a C-STORE (PS3.4 section B.2.3)."""
_PAUSE_SECONDS = 2
"""How long after an object the next one counts as about to begin. A PACS may keep an association open for hours."""

Study = TypeVar("Study")


@dataclass(frozen=True)
class ListenerConfig:
    """Where the listener listens, who may send to it, and how much."""

    host: str
    port: int
    called_titles: Sequence[str]
    calling_titles: Sequence[str]
    """If it is empty, any title may send."""
    max_associations: int
    idle_seconds: float
    """A sender that is silent for this long is aborted."""
    max_object_bytes: int
    reserve_bytes: int
    """The disk space that must stay free."""
    networks: Sequence[IPv4Network | IPv6Network] = ()
    """If it is empty, any address may connect."""
    tls: SSLContext | None = None


@dataclass(frozen=True)
class Arrival:
    """A whole object that is synced to disk at `path`, and who sent it."""

    path: Path
    sha256: str
    size: int
    association: str
    address: str
    calling_ae: str
    called_ae: str
    header: Header | None = None
    """The object's header, if the receiver has read it already."""


class _AssociationRejection(NamedTuple):
    """Why we reject an association: in words, and as the fields of an A-ASSOCIATE-RJ PDU (PS3.8 section 9.3.4)."""

    words: str
    result: int
    source: int
    reason: int


_PERMANENT, _TRANSIENT = 1, 2
_SERVICE_USER, _SERVICE_PROVIDER = 1, 3
_UNKNOWN_CALLER = _AssociationRejection("the calling title is not allowed", _PERMANENT, _SERVICE_USER, reason=3)
_UNKNOWN_TITLE = _AssociationRejection("the called title is not ours", _PERMANENT, _SERVICE_USER, reason=7)
_TOO_MANY = _AssociationRejection("too many associations are open", _TRANSIENT, _SERVICE_PROVIDER, reason=2)


@dataclass(eq=False)
class _Caller(Generic[Study]):
    """The other end of one association, and what it last stored."""

    association: StreamingAssociation
    address: str
    association_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    calling_ae: str = ""
    called_ae: str = ""
    last_study: Study | None = None
    stored_at: float = 0

    @property
    def has_left(self) -> bool:
        """Whether the association has ended. Its threads stop a moment later."""
        return self.association.is_released or self.association.is_aborted

    def sending_to(self) -> Study | str | None:
        """The study that an object may be arriving for. Until an object shows its own, that is the last one's."""
        if upload := self.association.upload:
            return upload.study_uid() or self.last_study
        if time.monotonic() - self.stored_at < _PAUSE_SECONDS:
            return self.last_study
        return None


class Listener(Generic[Study]):
    """A running C-STORE provider, which writes objects to the folder `incoming`.

    `keep` makes an arrival durable and returns its study. The sender hears success only after that. `answers` takes
    the answers to our requests for Storage Commitment. `on_leave` is called when an association has ended.
    """

    def __init__(
        self,
        config: ListenerConfig,
        incoming: Path,
        keep: Callable[[Arrival], Study],
        answers: AnswerKeeper | None = None,
        on_leave: Callable[[], None] = lambda: None,
    ) -> None:
        self._config = config
        self._keep = keep
        self._answers = answers
        self._on_leave = on_leave
        self._callers: set[_Caller[Study]] = set()
        self._admitting = threading.Lock()
        self._server = AcceptorServer(
            application_entity("LISTENER"),  # The title is never sent: an answer repeats the one that was called.
            (config.host, config.port),
            networks=config.networks,
            tls=config.tls,
            idle_seconds=config.idle_seconds,
            new_upload=partial(Upload, incoming, config.max_object_bytes, config.reserve_bytes),
            serve=self._serve,
        )
        threading.Thread(target=self._server.serve_forever, args=[0.2], name="listener", daemon=True).start()

    @property
    def port(self) -> int:
        """The port that it listens on, which the system chose if the configured one is 0."""
        return int(self._server.server_address[1])

    def arriving(self) -> set[Study | str]:
        """The studies that an object may be arriving for.

        Each is what `keep` returned or, for an object that is not kept yet, the Study Instance UID in its header.
        """
        studies = (caller.sending_to() for caller in self._present_callers())
        return {study for study in studies if study is not None}

    def drain(self, seconds: float) -> None:
        """Take no new association, give the open ones time to finish, then cut them off."""
        self._server.drain(seconds)

    def _present_callers(self) -> list[_Caller[Study]]:
        return [caller for caller in self._callers.copy() if not caller.has_left]

    def _serve(self, association: StreamingAssociation, address: str) -> None:
        caller = _Caller[Study](association, address)
        association.bind(evt.EVT_REQUESTED, self._on_request, [caller])
        association.bind(evt.EVT_C_STORE, self._on_store, [caller])
        if self._answers:
            association.bind(evt.EVT_N_EVENT_REPORT, on_report, [self._answers.keep])
        try:
            association.serve()
        finally:
            self._callers.discard(caller)
            self._on_leave()

    def _on_request(self, _: evt.Event, caller: _Caller[Study]) -> None:
        association = caller.association
        request = association.requestor.primitive
        assert request
        caller.calling_ae, caller.called_ae = request.calling_ae_title, request.called_ae_title
        if rejection := self._admit(caller):
            origin = (caller.calling_ae, caller.address, caller.called_ae)
            log.warning("rejected an association from %r at %s to %r: %s", *origin, rejection.words)
            association.acse.send_reject(rejection.result, rejection.source, rejection.reason)
        else:
            contexts = narrow_contexts(request.presentation_context_definition_list)
            if self._comes_to_answer(caller):
                contexts.append(commitment_context())
            association.acceptor.supported_contexts = contexts

    def _comes_to_answer(self, caller: _Caller[Study]) -> bool:
        """Whether the caller brings an answer on Storage Commitment. One that wants us to commit is refused.

        It should say so by asking for the SCP role, but some archives leave that out.
        """
        requestor = caller.association.requestor
        if not self._answers or all(one.abstract_syntax != PUSH_MODEL for one in requestor.requested_contexts):
            return False
        role = requestor.role_selection.get(PUSH_MODEL)
        return bool(role.scp_role) if role else self._answers.expects(caller.calling_ae)

    def _admit(self, caller: _Caller[Study]) -> _AssociationRejection | None:
        """Count the caller in, or say why not. pynetdicom takes one called title, and counts idle connections too."""
        if caller.called_ae not in self._config.called_titles:
            return _UNKNOWN_TITLE
        if self._config.calling_titles and caller.calling_ae not in self._config.calling_titles:
            return _UNKNOWN_CALLER
        with self._admitting:
            if len(self._present_callers()) >= self._config.max_associations:
                return _TOO_MANY
            self._callers.add(caller)
        return None

    def _on_store(self, _: evt.Event, caller: _Caller[Study]) -> int | Dataset:
        refusal = self._store(caller)
        caller.stored_at = time.monotonic()
        if refusal is None:
            return SUCCESS
        log.warning("refused an object from %r: %s", caller.calling_ae, refusal)
        status = Dataset()
        status.Status, status.ErrorComment = OUT_OF_RESOURCES, refusal[:64]
        return status

    def _store(self, caller: _Caller[Study]) -> str | None:
        """Keep the object that has just arrived, or say why it is refused."""
        upload = caller.association.upload
        if upload is None:
            return "the request holds no object"
        if upload.refusal:
            return upload.refusal
        origin = (caller.association_id, caller.address, caller.calling_ae, caller.called_ae)
        try:
            caller.last_study = self._keep(Arrival(upload.path, upload.finish(), upload.size, *origin))
        except Exception as error:  # Whatever the cause, the sender must keep its copy and try again.
            return f"could not be kept ({type(error).__name__})"
        return None
