"""The settings of a destination."""

import re
from base64 import b64encode
from enum import StrEnum
from pathlib import Path
from ssl import SSLContext
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from dicom_node.results.kinds import DEFAULT_KINDS, ObjectKind
from worker.routing.rules import AeTitle, Listed, Name
from worker.settings.sections import Port, Positive, Section, Tls, is_loopback, read_secret, with_secrets

ANY_FINDING = "*"
"""In `when_flagged`, it stands for every finding."""

_TOKEN = re.compile(r"[!-~]+")
_HOST = r"(\[[0-9a-fA-F:]+\]|[\w.-]+)"
_URL = re.compile(rf"https?://{_HOST}(:\d{{1,5}})?(/[!$-;=@-~]*)?", re.ASCII)
_HOST_AND_PORT = re.compile(rf"{_HOST}:(\d{{1,5}})", re.ASCII)
_URI = re.compile(r"[a-z]+:[!-~]+")
_KEYS_OF_KINDS = {
    ("ae_title", "url", "folder"): ("objects", "sr_class", "compressed"),
    ("ae_title",): ("catch_up", "storage_commitment", "commitment_minutes"),
    ("hl7", "fhir", "webhook"): ("max_age_days",),
    ("hl7",): ("sending_facility", "receiving_application", "receiving_facility"),
    ("fhir",): ("patient_systems",),
    ("webhook",): ("secret", "identifiers"),
}
"""The keys that only some kinds of destination have. A kind is named by the key that gives its address."""


class MessageKind(StrEnum):
    """The kinds of destination that get a message about each result, and no DICOM objects."""

    HL7 = "hl7"
    FHIR = "fhir"
    WEBHOOK = "webhook"


def finding_key(name: str) -> str:
    """A finding's label in the form in which `when_flagged` compares it: `Pleural thickening` is found too."""
    return "_".join(name.casefold().split())


Findings = Annotated[tuple[Annotated[Name, AfterValidator(finding_key)], ...], Listed, Field(min_length=1)]


class Destination(Section):
    """One `[[destinations]]` table: a place that gets results.

    A DICOM node, a DICOMweb server and a folder get DICOM objects. The other kinds get messages.
    """

    name: Name
    ae_title: AeTitle | None = None
    host: str | None = None
    port: Port | None = None
    url: str | None = None
    hl7: str | None = None
    fhir: str | None = None
    webhook: str | None = None
    when_flagged: Findings | None = None
    """It gets a study only if one of these findings is flagged, and then every later result of that study too."""
    max_age_days: Annotated[int, Field(ge=0)] = 2
    """An older study raises no alert."""
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""
    patient_systems: dict[str, str] = Field(default={})
    """For each issuer of patient IDs, the system that those IDs have on the FHIR server."""
    secret: SecretStr | None = Field(default=None, repr=False, exclude_if=lambda value: value is None)
    secret_file: Path | None = Field(default=None, repr=False, exclude_if=lambda value: value is None)
    identifiers: bool = False
    """Whether a webhook is told the patient and the accession number."""
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token: SecretStr | None = None
    token_file: Path | None = None
    folder: Path | None = None
    tls: Tls | None = None
    objects: Annotated[tuple[ObjectKind, ...], Listed] = DEFAULT_KINDS
    sr_class: Literal["enhanced", "comprehensive", "comprehensive-3d"] | None = None
    compressed: bool = True
    """Whether pictures are offered compressed. If it refuses them, it gets them uncompressed anyway."""
    storage_commitment: bool = False
    commitment_minutes: Positive = 15
    """How long the answer to a request for Storage Commitment may take before that counts as a problem."""
    catch_up: bool = False
    """Whether to search this DICOM node for recent studies that never arrived, and fetch them."""
    catch_up_hours: Annotated[float, Field(gt=0, le=31 * 24)] = 72
    """How far back each search goes."""
    catch_up_every_minutes: Positive = 10

    @property
    def message_kind(self) -> MessageKind | None:
        """The kind of message that it gets, or None if it gets DICOM objects."""
        return next((kind for kind in MessageKind if getattr(self, kind)), None)

    @property
    def kinds(self) -> list[str]:
        """The kinds of object that it takes, or its one kind of message."""
        return [self.message_kind.value] if self.message_kind else [kind.value for kind in self.objects]

    @property
    def web_address(self) -> str | None:
        """The URL of a destination that is reached by HTTP."""
        return self.url or self.fhir or self.webhook

    @property
    def address(self) -> str:
        """Where the destination is. It tells one destination from another, whatever their names."""
        if self.folder:
            return str(self.folder.absolute())
        if self.web_address:
            return self.web_address.rstrip("/")
        return (self.hl7 or f"{self.ae_title} at {self.host}:{self.port}").lower()

    def tls_context(self) -> SSLContext | None:
        """How to check the server, or None if the connection is plain. An https:// URL needs no `tls` table."""
        if self.tls or str(self.web_address).startswith("https://"):
            return (self.tls or Tls()).client()
        return None

    def signing_key(self) -> bytes:
        """The secret with which a webhook's messages are signed. Its file is read each time, since it may change."""
        assert self.secret
        if not (secret := read_secret(self.secret_file) if self.secret_file else self.secret.get_secret_value()):
            raise OSError(f"{self.secret_file} holds no secret")
        return secret.encode()

    def authorization(self) -> str | None:
        """The value of the HTTP Authorization header. A secret's file is read each time, since it may change."""
        if self.password:
            password = read_secret(self.password_file) if self.password_file else self.password.get_secret_value()
            pair = f"{self.username}:{password}"
            return f"Basic {b64encode(pair.encode()).decode()}"
        if self.token:
            token = read_secret(self.token_file) if self.token_file else self.token.get_secret_value()
            if not _TOKEN.fullmatch(token):
                raise OSError(f"{self.token_file} holds no token")
            return f"Bearer {token}"
        return None

    @model_validator(mode="before")
    @classmethod
    def _secrets(cls, values: Any) -> Any:
        return with_secrets(values, "password", "token", "secret")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        node = [self.ae_title, self.host, self.port]
        others = [self.url, self.folder, self.hl7, self.fhir, self.webhook]
        if sum(map(bool, [any(node), *others])) != 1 or any(node) != all(node):
            raise ValueError("give either ae_title, host and port, or url, or folder, or hl7, or fhir, or webhook")
        for kinds, keys in _KEYS_OF_KINDS.items():
            given = [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]
            if given and not any(getattr(self, kind) for kind in kinds):
                raise ValueError(f"{given[0]} is for a destination that has {' or '.join(kinds)}")
        return self

    @model_validator(mode="after")
    def _valid_address(self) -> Self:
        for key in ("url", "fhir", "webhook"):
            if getattr(self, key) and not _URL.fullmatch(getattr(self, key)):
                raise ValueError(f"{key} is http:// or https://, a host and a path, with no password and no query")
        if self.hl7 and not ((found := _HOST_AND_PORT.fullmatch(self.hl7)) and 0 < int(found[2]) < 2**16):
            raise ValueError('hl7 is a host and a port, such as "ris.example.org:2575"')
        if self.tls and not (self.host or self.hl7 or str(self.web_address).startswith("https://")):
            raise ValueError("tls is for a DICOM node or an https:// url, or for hl7")
        if not all(_URI.fullmatch(system) for system in self.patient_systems.values()):
            raise ValueError('each of patient_systems is a URI, such as "urn:oid:1.2.3"')
        return self

    @model_validator(mode="after")
    def _safe_secrets(self) -> Self:
        if bool(self.username) != bool(self.password) or ((self.password or self.token) and not self.web_address):
            raise ValueError("username and password go together, and like token they are for a url, fhir or webhook")
        if self.web_address and (self.password or self.token):
            url = urlsplit(self.web_address)
            if url.scheme == "http" and not is_loopback(url.hostname or ""):
                raise ValueError("a password or token would cross the network in the clear: use an https:// url")
        if self.token and not _TOKEN.fullmatch(self.token.get_secret_value()):
            raise ValueError("a token is one word of ASCII")
        if self.webhook and not self.secret:
            raise ValueError("a webhook needs secret or secret_file, with which its messages are signed")
        return self
