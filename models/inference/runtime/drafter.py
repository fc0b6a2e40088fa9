"""The interface of a model that writes a draft report. Generic code knows such a model only through this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from models.bundle.draft_manifest import DraftManifest
from models.bundle.folders import Bundle
from models.inference.pictures.preprocessing import Picture, prepare
from models.inference.runtime.engines.interface import Values
from models.inference.runtime.runnable import Runnable

Flags = Mapping[str, bool | None]
"""What a draft is to say of each finding. True: it must assert it. False: it may deny it. None: it may do neither."""


def draft_flag(flagged: bool | None, over_borderline: bool) -> bool | None:
    """One finding's entry in `Flags`. A finding that is borderline or not assessed is neither asserted nor denied.

    `flagged` is None if the finding is not assessed. `over_borderline` says that the score reaches the lower threshold.
    """
    if over_borderline and not flagged:
        return None
    return flagged


class NoDraftError(Exception):
    """No draft agrees with the classifier."""


class Drafter(Runnable, ABC):
    """A loaded bundle that writes text about images."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device, precision: str = "float32") -> None:
        assert isinstance(bundle.manifest, DraftManifest)
        self.manifest = bundle.manifest
        super().__init__(bundle, backbone, device, precision)

    def see(self, frontal: Picture, lateral: Picture | None) -> Tensor:
        """The grid of visual features of one study."""
        return self.see_prepared(self.prepared(frontal), None if lateral is None else self.prepared(lateral))

    def prepared(self, picture: Picture) -> Values:
        """A picture as the network is given it."""
        return prepare(picture, self.manifest.preprocessing, device=self.device)

    @abstractmethod
    def see_prepared(self, frontal: Values, lateral: Values | None) -> Tensor:
        """The grid of visual features of one study, from its prepared pictures."""

    @abstractmethod
    def draft(self, grid: Tensor, flags: Flags, sides: Mapping[str, str] | None = None) -> str:
        """A text that agrees with the classifier's flags. Raises NoDraftError if there is none.

        `sides` has "left" or "right" for each finding whose side the classifier names.
        """

    @abstractmethod
    def score(self, grid: Tensor, text: str) -> float:
        """How likely the model finds a text, from 0 to 1. A replay compares this."""
