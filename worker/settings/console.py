"""The settings of the console."""

from typing import Annotated, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from worker.routing.rules import Listed
from worker.settings.sections import Port, Positive, Section, Tls, is_loopback


class ConsoleSettings(Section):
    """The `[console]` table: where the pages, the API and STOW-RS are served, and how Review draws its studies."""

    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port = 11181
    tls: Tls | None = None
    proxy: Annotated[tuple[IPvAnyNetwork, ...], Listed] = ()
    """The addresses of a reverse proxy that does the TLS. Without `tls`, no other machine gets an answer."""
    idle_minutes: Positive = 30
    review_days: Annotated[int, Field(ge=1, le=36500)] = 30
    review_unflagged: Annotated[float, Field(gt=0, lt=1)] = 0.33
    """The share of Review's studies that have no flag."""

    @property
    def url(self) -> str:
        """The address that the console listens on."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    @model_validator(mode="after")
    def _encrypted(self) -> Self:
        if not is_loopback(self.host) and not (self.tls or self.proxy):
            raise ValueError("tls or proxy is required when host is not a loopback address")
        if self.tls and not self.tls.certificate:
            raise ValueError("tls needs a certificate")
        return self
