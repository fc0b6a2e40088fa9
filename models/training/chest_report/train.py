"""`wetread train chest-report`: from studies with reports to a bundle."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models import progress
from models.bundle.draft_manifest import Decoding, DraftFigures, DraftManifest
from models.bundle.folders import Bundle, drafting, open_bundle, write_manifest
from models.data.examples import Loader, by_source
from models.errors import ModelError
from models.evaluation.chest_report.figures import References
from models.inference.runtime.devices import choose_device
from models.inference.runtime.networks import save_weights
from models.tasks.chest_report.language.text import Words
from models.tasks.chest_report.options import ReportOptions
from models.tasks.chest_report.studies import ReportedStudy
from models.tasks.chest_report.writer.beam import search_with_bonuses
from models.tasks.chest_report.writer.network import Writer
from models.training.chest_report.design import design_of, source_classifier, untrained
from models.training.chest_report.feature_cache import FeatureCache
from models.training.chest_report.loss import ReportLoss
from models.training.chest_report.reward import RewardLoss
from models.training.loop import Decaying, Fitter, Schedule
from models.training.recipe import Recipe

log = logging.getLogger(__name__)

_BATCH = 32
"""Studies that are validated or drafted at once."""
_REWARD_RATE = 0.3
"""The learning rate of the second phase, as a share of the first's."""
_WORD_BONUSES = tuple(step / 20 for step in range(25))
_NO_REPEATS = (None, 4)
"""With the bonuses, the ways of decoding among which validation chooses."""


def train(recipe: Recipe[ReportOptions], studies: Sequence[ReportedStudy], load: Loader) -> Bundle:
    """Train the writer, choose its decoding on the validation split, measure it, and write the bundle."""
    options = recipe.options
    chest = source_classifier(options)
    training = [study for study in studies if study.split == "train"]
    validation = [study for study in studies if study.split == "val"]
    if len(training) < 2 or not validation:
        raise ModelError(f"the {'train' if validation else 'val'} split has too few studies")

    design = design_of(recipe, chest, training, Counter(study.source for study in training))
    torch.manual_seed(recipe.seed)
    served = untrained(design, chest).to(choose_device(recipe.device))
    words = Words(design.words)
    origin = chest.manifest.weights_sha256 if chest else design.backbone.sha256
    features = FeatureCache(served, design, load, recipe.checkpoint_dir / f"{origin[:16]}-grid{options.grid}")
    report_loss = ReportLoss(words, options, training)
    held_out = _HeldOut(served.writer, features, words)

    def loss(batch: Sequence[Any], rng: np.random.Generator) -> Tensor:
        return report_loss(served.writer, features.grids(batch, rng), batch)

    def reward_loss(batch: Sequence[Any], rng: np.random.Generator) -> Tensor:
        return RewardLoss(words, report_loss)(served.writer, features.grids(batch, rng), batch)

    def validation_loss() -> float:
        losses = [report_loss(served.writer, features.grids(batch), batch) for batch in _batches(validation)]
        return float(torch.stack(losses).mean())

    texts = hashlib.sha256(repr([(study.report, str(study.lateral)) for study in training]).encode()).hexdigest()
    history = f"{origin} {options.model_dump(exclude={'classifier', 'reward_epochs'})} {texts}"
    trained = served.writer if chest else served
    fitter = Fitter(trained, recipe.seed, recipe.checkpoint_dir, history, measure="loss", doubled="visual.")
    fitter.fit("chest-report", _schedule(options), training, loss, validation_loss)
    if options.reward_epochs:
        schedule = Schedule(options.reward_epochs, _REWARD_RATE * options.learning_rate, options.batch)
        fitter.fit("rewards", schedule, training, reward_loss, validation_loss)

    with drafting(recipe.out) as folder, torch.no_grad():
        saved = save_weights(served.eval(), design.preprocessing, folder)
        decoding = held_out.best_decoding(validation)
        figures = tuple(held_out.figures(part, decoding) for part in [*by_source(studies, "test"), validation])
        write_manifest(folder, DraftManifest(**dict(design), **saved, decoding=decoding, figures=figures))
    return open_bundle(recipe.out)


def _schedule(options: ReportOptions) -> Schedule:
    kind = Schedule if options.annealed else Decaying
    return kind(options.epochs, options.learning_rate, options.batch, options.annealed)


def _batches(studies: Sequence[ReportedStudy]) -> Iterator[Sequence[ReportedStudy]]:
    for start in progress.batch_starts(len(studies), _BATCH, "Drafting studies"):
        yield studies[start : start + _BATCH]


@dataclass(frozen=True)
class _HeldOut:
    """Drafts and scores studies that the writer did not train on."""

    writer: Writer
    features: FeatureCache
    words: Words

    def best_decoding(self, validation: Sequence[ReportedStudy]) -> Decoding:
        """The way of decoding that has the highest BLEU-4 on these studies. Of equals, the plainest."""
        references = References(validation, self.words)
        bleu = {}
        for no_repeats in _NO_REPEATS:
            for bonus, drafts in zip(_WORD_BONUSES, self._drafts(validation, _WORD_BONUSES, no_repeats), strict=True):
                bleu[Decoding(word_bonus=bonus, no_repeats=no_repeats)] = references.bleu_4(drafts)
        best = max(bleu, key=bleu.__getitem__)
        log.info("validation BLEU-4 is %.3f with %s, and %.3f with plain search", bleu[best], best, bleu[Decoding()])
        return best

    def figures(self, studies: Sequence[ReportedStudy], decoding: Decoding) -> DraftFigures:
        """The figures of the model alone on these studies."""
        (drafts,) = self._drafts(studies, [decoding.word_bonus], decoding.no_repeats)
        return References(studies, self.words).figures(drafts)

    def _drafts(
        self, studies: Sequence[ReportedStudy], bonuses: Sequence[float], no_repeats: int | None
    ) -> list[list[list[str]]]:
        """For each bonus, the tokens of each study's draft."""
        drafts: list[list[list[str]]] = [[] for _ in bonuses]
        for batch in _batches(studies):
            found = search_with_bonuses(self.writer, self.features.grids(batch), bonuses, no_repeats)
            for so_far, new in zip(drafts, found, strict=True):
                so_far.extend(map(self.words.decode, new))
        return drafts
