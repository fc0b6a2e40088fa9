"""A report bundle, loaded and ready to draft."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from models.bundle.draft_manifest import DraftManifest
from models.bundle.folders import WEIGHTS, Bundle
from models.inference.runtime.drafter import Drafter, Flags, NoDraftError
from models.inference.runtime.engines.interface import Values
from models.inference.runtime.networks import load_trained, stored_tensors
from models.tasks.chest_report.language.constraints import Rule, objection
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import END, Words, tokens
from models.tasks.chest_report.writer.beam import search
from models.tasks.chest_report.writer.network import Writer

View = TypeVar("View")


def views(count: int, frontal: View, lateral: View | None) -> list[View]:
    """The one or two views that a network is given. The frontal stands in for a missing lateral."""
    if count == 1:
        return [frontal]
    return [frontal, frontal if lateral is None else lateral]


class ReportDrafter(Drafter):
    """The drafter of chest reports: MFPT, decoded under the safety rule.

    The writer always runs on the processor. It is small, and its search stops for a decision after every word.
    """

    part = "visual"

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device, precision: str = "float32") -> None:
        assert isinstance(bundle.manifest, DraftManifest)
        self.words, self._writer = Words(bundle.manifest.words), _writer_of(bundle.manifest, bundle.folder / WEIGHTS)
        super().__init__(bundle, backbone, device, precision)

    def see_prepared(self, frontal: Values, lateral: Values | None) -> Tensor:
        """The grid of visual features of one study: the cells of each view, one view after the other."""
        outputs = self._infer(views(self.manifest.views, frontal, lateral), self.precision)
        grid = torch.cat([torch.from_numpy(cells) for (cells,) in outputs])[None]
        if not grid.isfinite().all():
            raise FloatingPointError("the network's output is not finite")
        return grid

    @torch.inference_mode()
    def _answer(self, outputs: list[Values]) -> Sequence[float]:
        return self._writer.probe(torch.from_numpy(outputs[0])[None])[0].tolist()

    def unchecked(self, grids: Sequence[Tensor]) -> list[list[str]]:
        """The model's own tokens for each study, with no safety rule. They are for evaluation only."""
        drafts = search(self._writer, torch.cat(list(grids)), decoding=self.manifest.decoding)
        return [self.words.decode(draft) for draft in drafts]

    @torch.inference_mode()
    def score(self, grid: Tensor, text: str) -> float:
        """The geometric mean of the probabilities of the text's words. It needs no search, which rounding can tip."""
        words = torch.tensor([self.words.encode([END, *tokens(text), END])])
        loss = functional.cross_entropy(self._writer(words[:, :-1], self._writer.encode(grid))[0], words[0, 1:])
        return round(float((-loss).exp()), 4)

    def draft(self, grid: Tensor, flags: Flags, sides: Mapping[str, str] | None = None) -> str:
        """The best text under the safety rule. The labeler then checks it again, by its meaning alone."""
        rule = Rule(self.words, self.manifest.sentences, flags, sides)
        (written,) = search(self._writer, grid, [rule], self.manifest.decoding)
        text = rule.text(written)
        cause = objection(meaning(text), flags) if text else "it could not be finished"
        if cause:
            raise NoDraftError(f"the best draft is at odds with the classifier's findings: {cause}")
        return text


def _writer_of(manifest: DraftManifest, weights: Path) -> Writer:
    """A bundle's writer by itself. Building the visual network too would take seconds."""
    stored = stored_tensors(weights).items()
    tensors = {name.removeprefix("writer."): tensor for name, tensor in stored if name.startswith("writer.")}
    writer = Writer(manifest.writer, len(tensors.get("standardise.running_mean", ())), len(manifest.words))
    load_trained(writer, tensors)
    return writer.eval().requires_grad_(False)


DRAFTER = ReportDrafter
"""The class that `models.inference.runtime.loading` uses for this task's bundles."""
