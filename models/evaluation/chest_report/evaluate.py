"""`wetread evaluate chest-report`: measures the model alone, and as served behind a classifier and the safety rule."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from torch import Tensor

from models import progress
from models.bundle.draft_manifest import DraftEvaluation
from models.data.examples import Loader, source_names
from models.evaluation.chest_report.figures import References
from models.evaluation.chest_report.scoring import require_meteor
from models.inference.classifier import Classifier
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.drafter import Flags, NoDraftError, draft_flag
from models.tasks.chest_report.drafter import ReportDrafter
from models.tasks.chest_report.language.constraints import objection
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import tokens
from models.tasks.chest_report.studies import ReportedStudy

log = logging.getLogger(__name__)

_BATCH = 32


def evaluate_drafter(
    drafter: ReportDrafter, classifier: Classifier, studies: Sequence[ReportedStudy], load: Loader, meteor: bool
) -> DraftEvaluation:
    """Draft each study twice, freely and under the safety rule, and score both against its report."""
    if meteor:
        require_meteor()
    log.info("drafting %d studies of %s", len(studies), source_names(studies))
    alone: list[list[str]] = []
    served: list[str] = []
    flags: list[Flags | None] = []
    for start in progress.batch_starts(len(studies), _BATCH, "Drafting studies"):
        grids = []
        for study in studies[start : start + _BATCH]:
            frontal = load(study.file)
            lateral = None if study.lateral is None else load(study.lateral)
            grids.append(drafter.see(frontal, lateral))
            flags.append(_flags(classifier, frontal))
            served.append(_served_text(drafter, grids[-1], flags[-1]))
        alone += drafter.unchecked(grids)
    references = References(studies, drafter.words, meteor)
    return DraftEvaluation(
        **dict(references.figures(alone)),
        classifier=classifier.manifest.name,
        served=references.text_figures([tokens(text) for text in served]),
        drafted=sum(map(bool, served)),
        at_odds_alone=sum(map(_at_odds, map(" ".join, alone), flags)),
        at_odds_served=sum(_at_odds(text, own) for text, own in zip(served, flags, strict=True) if text),
    )


def _flags(classifier: Classifier, frontal: Picture) -> Flags | None:
    """The classifier's flags for a film, or None if it declines the film."""
    prediction = classifier.read(frontal)
    if prediction.refusal:
        return None
    flags = {}
    for label, score in zip(classifier.manifest.labels, prediction.scores, strict=True):
        flagged = None if label.threshold is None else label.flags(score)
        flags[label.name] = draft_flag(flagged, label.lists(score))
    return flags


def _served_text(drafter: ReportDrafter, grid: Tensor, flags: Flags | None) -> str:
    """The text that the drafter would serve, which is empty if there is no draft."""
    if flags is not None:
        with suppress(NoDraftError):
            return drafter.draft(grid, flags)
    return ""


def _at_odds(text: str, flags: Flags | None) -> bool:
    return flags is not None and objection(meaning(text), flags) is not None
