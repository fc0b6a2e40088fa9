"""A report bundle, loaded and ready to draft."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional

from models.bundle.folders import Bundle
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.drafter import Drafter, Flags, NoDraftError
from models.inference.runtime.networks import as_batch
from models.tasks.chest_report.language.constraints import Rule, objection
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END, Words, tokens
from models.tasks.chest_report.serving import ServedReport
from models.tasks.chest_report.writer.beam import search

View = TypeVar("View")


def views(count: int, frontal: View, lateral: View | None) -> list[View]:
    """The one or two views that a network is given. The frontal stands in for a missing lateral."""
    if count == 1:
        return [frontal]
    return [frontal, frontal if lateral is None else lateral]


class ReportDrafter(Drafter):
    """The drafter of chest reports: MFPT, decoded under the safety rule."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        super().__init__(bundle, backbone, device)
        self.words = Words(self.manifest.words)

    @property
    def _network(self) -> ServedReport:
        return cast(ServedReport, self._networks[self.precision])

    @torch.inference_mode()
    def see(self, frontal: Picture, lateral: Picture | None) -> Tensor:
        """The grid of visual features of one study."""
        films = as_batch(views(self.manifest.views, frontal, lateral), self.manifest.preprocessing, self.device)
        grid = self._network.grids(films)
        if not grid.isfinite().all():
            raise FloatingPointError("the network's output is not finite")
        return grid

    def unchecked(self, grids: Sequence[Tensor]) -> list[list[str]]:
        """The model's own tokens for each study, with no safety rule. They are for evaluation only."""
        drafts = search(self._network.writer, torch.cat(list(grids)), decoding=self.manifest.decoding)
        return [self.words.decode(draft) for draft in drafts]

    @torch.inference_mode()
    def score(self, grid: Tensor, text: str) -> float:
        """The geometric mean of the probabilities of the text's words. It needs no search, which rounding can tip."""
        words = torch.tensor([self.words.encode([END, *tokens(text), END])], device=self.device)
        writer = self._network.writer
        loss = functional.cross_entropy(writer(words[:, :-1], writer.encode(grid))[0], words[0, 1:])
        return round(float((-loss).exp()), 4)

    def draft(self, grid: Tensor, flags: Flags, sides: Mapping[str, str] | None = None) -> str:
        """The best text under the safety rule. The labeler then checks it again, by its meaning alone."""
        rule = Rule(self.words, self.manifest.sentences, flags, sides)
        (written,) = search(self._network.writer, grid, [rule], self.manifest.decoding)
        text = rule.text(written)
        cause = objection(meaning(text), flags) if text else "it could not be finished"
        if cause:
            raise NoDraftError(f"the best draft is at odds with the classifier's findings: {cause}")
        return text


DRAFTER = ReportDrafter
"""The class that `models.inference.runtime.loading` uses for this task's bundles."""
