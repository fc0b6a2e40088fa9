"""Deployments: a model's live service, and each silent trial of a bundle beside it."""

from typing import NamedTuple, Self

LIVE = ""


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
