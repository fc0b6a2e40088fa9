"""A report bundle, loaded and ready to draft."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from models.bundle.folders import Bundle
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.drafter import Drafter, NoDraftError
from models.inference.runtime.networks import as_batch
from models.tasks.chest_report.language.constraints import Flags, Rule, objection
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END, Words, tokens
from models.tasks.chest_report.serving import Served
from models.tasks.chest_report.writer.beam import search


def views(count: int, frontal: Picture, lateral: Picture | None) -> list[Picture]:
    """Where a bundle takes a lateral and there is none, the frontal stands in, as it does in training."""
    return [frontal, frontal if lateral is None else lateral][:count]


class ReportDrafter(Drafter):
    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        super().__init__(bundle, backbone, device)
        self.words = Words(self.manifest.words)

    @property
    def _network(self) -> Served:
        return cast(Served, self._networks[self.precision])

    @torch.inference_mode()
    def see(self, frontal: Picture, lateral: Picture | None) -> Tensor:
        films = as_batch(views(self.manifest.views, frontal, lateral), self.manifest.preprocessing, self.device)
        if not (grids := self._network.grids(films)).isfinite().all():
            raise FloatingPointError("the network's output is not finite")
        return grids

    def unchecked(self, grids: Sequence[Tensor]) -> list[list[str]]:
        """The model's own tokens, before the safety rule. They are for evaluation only."""
        drafts = search(self._network.writer, torch.cat(list(grids)))
        return [self.words.decode(draft) for draft in drafts]

    @torch.inference_mode()
    def score(self, grid: Tensor, text: str) -> float:
        """The geometric mean of the chances that the writer gives to the text's words. No search can tip it."""
        words = torch.tensor([self.words.encode([END, *tokens(text), END])], device=self.device)
        writer = self._network.writer
        loss = functional.cross_entropy(writer(words[:, :-1], writer.encode(grid))[0], words[0, 1:])
        return round(float((-loss).exp()), 4)

    def draft(self, grid: Tensor, flags: Flags) -> str:
        """The finished text is checked again, by its meaning and not by how it was made."""
        rule = Rule(self.words, self.manifest.sentences, flags)
        text = rule.text(search(self._network.writer, grid, [rule])[0])
        if cause := objection(meaning(text), flags) if text else "it could not be finished":
            raise NoDraftError(f"the best draft is at odds with the classifier's findings: {cause}")
        return text


DRAFTER = ReportDrafter
"""What `models.inference.runtime.loading` makes of this task's bundles."""
