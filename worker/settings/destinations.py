"""The settings of a destination."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, model_validator

from dicom_node.results.kinds import DEFAULT_KINDS, ObjectKind
from worker.routing.rules import AeTitle, Listed, Name
from worker.settings.sections import Port, Positive, Section, Tls, is_loopback, read_secret, with_secrets

_TOKEN = re.compile(r"[!-~]+")


class Destination(Section):
    """One `[[destinations]]` table: a DICOM node, a DICOMweb server or a folder that gets results."""

    name: Name
    ae_title: AeTitle | None = None
    host: str | None = None
    port: Port | None = None
    url: str | None = None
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
    catch_up: bool = False
    """Whether to search this DICOM node for recent studies that never arrived, and fetch them."""
    catch_up_hours: Positive = 24
    """How far back each search goes."""
    catch_up_every_minutes: Positive = 10

    @property
    def address(self) -> str:
        """Where the destination is. It tells one destination from another, whatever their names."""
        if self.folder:
            return str(self.folder.absolute())
        return self.url.rstrip("/") if self.url else f"{self.ae_title} at {self.host}:{self.port}".lower()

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
        return with_secrets(values, "password", "token")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        node = [self.ae_title, self.host, self.port]
        if sum([any(node), bool(self.url), bool(self.folder)]) != 1 or any(node) != all(node):
            raise ValueError("give either ae_title, host and port, or url, or folder")
        if self.catch_up and not self.host:
            raise ValueError("catch_up is for a DICOM node: give ae_title, host and port")
        if self.url and not re.fullmatch(
            r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[!$-;=@-~]*)?", self.url, re.ASCII
        ):
            raise ValueError("url is http:// or https://, a host and a path, with no password and no query")
        if self.tls and not (self.host or str(self.url).startswith("https://")):
            raise ValueError("tls is for a DICOM node or an https:// url")
        if bool(self.username) != bool(self.password) or ((self.password or self.token) and not self.url):
            raise ValueError("username and password go together, and like token they are for a url")
        if self.url and (self.password or self.token):
            url = urlsplit(self.url)
            if url.scheme == "http" and not is_loopback(url.hostname or ""):
                raise ValueError("a password or token would cross the network in the clear: use an https:// url")
        if self.token and not _TOKEN.fullmatch(self.token.get_secret_value()):
            raise ValueError("a token is one word of ASCII")
        return self
