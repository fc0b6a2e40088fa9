"""The sections of the settings."""

import re
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FilePath, IPvAnyNetwork, SecretStr, model_validator

from dicom_node.results.kinds import Kind
from models import registry
from worker.routes import AeTitle, AeTitles, Listed, Name

Port = Annotated[int, Field(ge=1, le=65535)]
Positive = Annotated[float, Field(gt=0, le=10**6)]


def with_secrets(values: Any, *names: str) -> Any:
    """Each secret may instead be in the file that NAME_file names."""
    for name in names if isinstance(values, dict) else ():
        if path := values.get(f"{name}_file"):
            if values.get(name):
                raise ValueError(f"give {name} or {name}_file, not both")
            try:
                values = values | {name: Path(path).read_text(encoding="utf-8-sig", errors="replace").strip()}
            except OSError as error:
                raise ValueError(f"cannot read {name}_file {path}: {error.strerror}") from error
    return values


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tls(Section):
    certificate: FilePath | None = None
    key: FilePath | None = None
    ca: FilePath | None = None

    def client(self) -> ssl.SSLContext:
        """It checks the server's name, against `ca` or else the system's authorities."""
        return self._with_certificate(ssl.create_default_context(cafile=self.ca))

    def server(self) -> ssl.SSLContext:
        """With `ca`, a client needs a certificate that it signed."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if self.ca:
            context.load_verify_locations(self.ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return self._with_certificate(context)

    def _with_certificate(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key, password="")
        return context

    @model_validator(mode="after")
    def _usable(self) -> Self:
        try:
            self.client()
        except OSError as error:
            raise ValueError(
                f"these must be PEM files, with the certificate's own key, not encrypted ({error})"
            ) from None
        return self


class ListenerSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 11112
    ae_title: AeTitle = "WETREAD"
    quiet_seconds: Annotated[float, Field(ge=0, le=10**6)] = 5
    allowed_callers: AeTitles = ()
    allowed_addresses: Annotated[tuple[IPvAnyNetwork, ...], Listed] = ()
    tls: Tls | None = None
    max_associations: Annotated[int, Field(ge=1)] = 64
    idle_seconds: Positive = 60
    max_object_mb: Annotated[int, Field(ge=1)] = 8192
    reserve_mb: Annotated[int, Field(ge=0)] = 512

    @property
    def reserve_bytes(self) -> int:
        return self.reserve_mb << 20

    @model_validator(mode="after")
    def _callers_named(self) -> Self:
        loopback = self.host == "localhost"
        with suppress(ValueError):
            loopback = ip_address(self.host).is_loopback
        if not loopback and not self.allowed_callers:
            raise ValueError("allowed_callers is required when host is not a loopback address")
        if self.tls and not self.tls.certificate:
            raise ValueError("tls needs a certificate")
        return self


class WorkerSettings(Section):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    heat_maps: bool = True
    batch_size: Annotated[int, Field(ge=1)] = 4
    lease_seconds: Positive = 30
    time_limit_seconds: Positive = 300
    long_time_limit_seconds: Positive = 3600

    def time_limit(self, model: str) -> float:
        return self.long_time_limit_seconds if registry.task(model).slow else self.time_limit_seconds


class MonitorSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 11180


class Destination(Section):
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
    objects: Annotated[tuple[Kind, ...], Listed] = tuple(Kind)
    sr_class: Literal["enhanced", "comprehensive", "comprehensive-3d"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _secrets(cls, values: Any) -> Any:
        return with_secrets(values, "password", "token")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        node = [self.ae_title, self.host, self.port]
        if sum([any(node), bool(self.url), bool(self.folder)]) != 1 or any(node) != all(node):
            raise ValueError("give either ae_title, host and port, or url, or folder")
        if self.url and not re.fullmatch(
            r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[!$-;=@-~]*)?", self.url, re.ASCII
        ):
            raise ValueError("url is http:// or https://, a host and a path, with no password and no query")
        if self.tls and not (self.host or str(self.url).startswith("https://")):
            raise ValueError("tls is for a DICOM node or an https:// url")
        if bool(self.username) != bool(self.password) or ((self.password or self.token) and not self.url):
            raise ValueError("username and password go together, and like token they are for a url")
        if self.token and not re.fullmatch(r"[!-~]+", self.token.get_secret_value()):
            raise ValueError("a token is one word of ASCII")
        return self
