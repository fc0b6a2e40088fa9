"""The sections of the settings."""

import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FilePath, IPvAnyNetwork, model_validator

from models.bundle import registry
from worker.routing.rules import AeTitle, AeTitles, Listed

Port = Annotated[int, Field(ge=1, le=65535)]
Positive = Annotated[float, Field(gt=0, le=10**6)]


def read_secret(path: Path) -> str:
    """The password or token that a file holds."""
    return path.read_text(encoding="utf-8-sig", errors="replace").strip()


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach an address."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def with_secrets(values: Any, *names: str) -> Any:
    """The values, with each named secret read from the file that NAME_file names, if there is one."""
    if not isinstance(values, dict):
        return values
    for name in names:
        if path := values.get(f"{name}_file"):
            if values.get(name):
                raise ValueError(f"give {name} or {name}_file, not both")
            try:
                values = values | {name: read_secret(Path(path))}
            except OSError as error:
                raise ValueError(f"cannot read {name}_file {path}: {error.strerror}") from error
    return values


class Section(BaseModel):
    """A table of the settings. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Tls(Section):
    """The certificates for DICOM over TLS (PS3.15 Annex B) or for HTTPS."""

    certificate: FilePath | None = None
    key: FilePath | None = None
    ca: FilePath | None = None

    def client(self) -> ssl.SSLContext:
        """The context for calling a server.

        It checks the server's name, against `ca` or else the system's authorities.
        """
        context = ssl.create_default_context(cafile=self.ca)
        # From 3.13 on, Python would refuse an authority that lacks a key usage, as many hospitals' own do.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return self._with_certificate(context)

    def server(self) -> ssl.SSLContext:
        """The context for the listener. With `ca`, a client needs a certificate that this authority signed."""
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
    """The `[listener]` table: where objects are received, from whom, and within which limits."""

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
    def max_object_bytes(self) -> int:
        """The size of the largest object that is accepted."""
        return self.max_object_mb << 20

    @property
    def reserve_bytes(self) -> int:
        """The disk space that must stay free. With less, objects are refused."""
        return self.reserve_mb << 20

    @model_validator(mode="after")
    def _callers_named(self) -> Self:
        if not is_loopback(self.host) and not self.allowed_callers:
            raise ValueError("allowed_callers is required when host is not a loopback address")
        if self.tls and not self.tls.certificate:
            raise ValueError("tls needs a certificate")
        return self


class WorkerSettings(Section):
    """The `[worker]` table: how the models run."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    heat_maps: bool = True
    batch_size: Annotated[int, Field(ge=1)] = 4
    lease_seconds: Positive = 30
    time_limit_seconds: Positive = 300
    long_time_limit_seconds: Positive = 3600

    def time_limit(self, model: str) -> float:
        """The seconds that one batch of this model's jobs may take."""
        return self.long_time_limit_seconds if registry.task(model).slow else self.time_limit_seconds


class MonitorSettings(Section):
    """The `[monitor]` table: where the health checks and the metrics are served."""

    host: str = "127.0.0.1"
    port: Port = 11180
