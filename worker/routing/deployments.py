"""Deployments: a model's live service, and each silent trial of a bundle beside it."""

from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from worker.routing.rules import Listed, Name

LIVE = ""


class ModelSettings(BaseModel):
    """One `[models.NAME]` table of the settings: the bundle that serves the model, and those on trial beside it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    bundle: Name | None = None
    """What routes with this `model` use. None means the shipped bundle."""
    trials: Annotated[tuple[Name, ...], Listed] = ()
    disabled_findings: Annotated[tuple[Name, ...], Listed] = ()


class Deployment(NamedTuple):
    """A model's live service or one of its trials. Jobs and results are keyed by it, so none replaces another's."""

    model: str
    trial: str = LIVE
    """The digest of the bundle on trial. The live service has none, so it stays itself when its bundle changes."""

    @property
    def key(self) -> str:
        """The deployment's name in JSON."""
        return f"{self.model}@{self.trial}" if self.trial else self.model

    @classmethod
    def from_key(cls, key: str) -> Self:
        """The deployment that has this `key`."""
        model, _, trial = key.partition("@")
        return cls(model, trial)
