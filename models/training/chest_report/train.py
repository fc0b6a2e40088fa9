"""`wetread train chest-report`: from studies with reports to a bundle."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.draft_manifest import DraftManifest
from models.bundle.folders import Bundle, drafting, open_bundle, write_manifest
from models.data.examples import Loader, by_source
from models.errors import ModelError
from models.evaluation.chest_report.figures import Marking
from models.inference.runtime.networks import choose_device, save_weights
from models.tasks.chest_report.language.text import END, SPECIAL, Words
from models.tasks.chest_report.options import Options
from models.tasks.chest_report.studies import Study
from models.tasks.chest_report.writer.beam import search
from models.tasks.chest_report.writer.network import Writer
from models.training.chest_report.design import design_of, lender, untrained
from models.training.chest_report.feature_cache import FeatureCache
from models.training.loop import Decaying, Fitter, Schedule
from models.training.recipe import Recipe

log = logging.getLogger(__name__)

_PADDING = -100


def losses(writer: Writer, grids: Tensor, targets: Sequence[Sequence[int]]) -> Tensor:
    """Each study's share of the mean cross-entropy of a word."""
    end = SPECIAL.index(END)
    rows = [torch.tensor([end, *target, end], device=grids.device) for target in targets]
    words = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=_PADDING)
    logits = writer(words[:, :-1].clamp(min=0), writer.encode(grids))
    each = functional.cross_entropy(logits.transpose(1, 2).float(), words[:, 1:], reduction="none")
    return each.sum(dim=1) / (words[:, 1:] != _PADDING).sum()


def train(recipe: Recipe[Options], studies: Sequence[Study], load: Loader) -> Bundle:
    options, chest = recipe.options, lender(recipe.options)
    taught, val = ([study for study in studies if study.split == split] for split in ("train", "val"))
    if len(taught) < 2 or not val:
        raise ModelError(f"the {'train' if val else 'val'} split has too few studies")
    design = design_of(recipe, taught, Counter(study.source for study in taught))
    torch.manual_seed(recipe.seed)
    served, words = untrained(design, chest).to(choose_device(recipe.device)), Words(design.words)
    origin = chest.manifest.weights_sha256 if chest else design.backbone.sha256
    sight = FeatureCache(served, design, load, recipe.checkpoint_dir / origin[:16])
    counts = Counter(label for study in taught for label in study.labels)

    def weight(study: Study) -> float:
        return float(min(counts[label] for label in study.labels) ** (-0.5 * options.balanced))

    def loss(batch: Sequence[Any], rng: np.random.Generator) -> Tensor:
        shares = losses(served.writer, sight.grids(batch, rng), [words.target(study.report) for study in batch])
        weights = torch.tensor(list(map(weight, batch))).to(shares)
        return shares @ weights / weights.mean()

    @torch.no_grad()
    def drafts(part: Sequence[Study]) -> list[list[str]]:
        batches = (sight.grids(part[start : start + options.batch]) for start in range(0, len(part), options.batch))
        return [words.decode(draft) for grids in batches for draft in search(served.writer, grids)]

    marking = Marking(val, words)
    texts = hashlib.sha256(repr([(study.report, str(study.lateral)) for study in taught]).encode()).hexdigest()
    history = f"{origin} {options.model_dump(exclude={'classifier'})} {texts}"
    fitter = Fitter(
        served.writer if chest else served, recipe.seed, recipe.checkpoint_dir, history, "finding F1", "visual."
    )
    schedule = (Schedule if options.annealed else Decaying)(
        options.epochs, options.learning_rate, options.batch, options.annealed
    )
    fitter.fit("chest-report", schedule, taught, loss, lambda: marking.agreement(drafts(val)))

    with drafting(recipe.out) as folder:
        saved = save_weights(served.eval(), design.preprocessing, folder)
        figures = tuple(Marking(part, words).figures(drafts(part)) for part in [*by_source(studies, "test"), val])
        write_manifest(folder, DraftManifest(**dict(design), **saved, figures=figures))
    return open_bundle(recipe.out)
