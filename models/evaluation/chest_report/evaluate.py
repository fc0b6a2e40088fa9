"""`wetread evaluate chest-report`: the model alone, and as it is served, behind a classifier and the rule."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from models.bundle.draft_manifest import DraftFigures, TextFigures
from models.bundle.manifest import Label
from models.data.examples import Loader, source_names
from models.evaluation.chest_report.figures import Marking
from models.inference.classifier import Classifier
from models.inference.runtime.drafter import NoDraftError
from models.tasks.chest_report.drafter import ReportDrafter
from models.tasks.chest_report.language.constraints import objection
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import tokens
from models.tasks.chest_report.studies import Study

log = logging.getLogger(__name__)

_BATCH = 32


class DraftEvaluation(DraftFigures):
    classifier: str
    served: TextFigures
    """A study with no draft counts as an empty one."""
    drafted: int
    at_odds_alone: int
    at_odds_served: int


def _flag(label: Label, score: float) -> bool | None:
    undecided = label.threshold is None or (label.lists(score) and not label.flags(score))
    return None if undecided else label.flags(score)


def evaluate_drafter(
    drafter: ReportDrafter, reader: Classifier, studies: Sequence[Study], load: Loader, meteor: bool
) -> DraftEvaluation:
    log.info("drafting %d studies of %s", len(studies), source_names(studies))
    alone: list[list[str]] = []
    served, flags = [""] * len(studies), {}
    for start in range(0, len(studies), _BATCH):
        grids = []
        for index, study in enumerate(studies[start : start + _BATCH], start):
            frontal = load(study.file)
            grids.append(drafter.see(frontal, None if study.lateral is None else load(study.lateral)))
            if not (verdict := reader.read(frontal)).refusal:
                scored = zip(reader.manifest.labels, verdict.scores, strict=True)
                flags[index] = {label.name: _flag(label, score) for label, score in scored}
                with suppress(NoDraftError):
                    served[index] = drafter.draft(grids[-1], flags[index])
        alone += drafter.unchecked(grids)
    marking = Marking(studies, drafter.words, meteor)
    return DraftEvaluation(
        **dict(marking.figures(alone)),
        classifier=reader.manifest.name,
        served=marking.text_figures(list(map(tokens, served))),
        drafted=sum(map(bool, served)),
        at_odds_alone=sum(bool(objection(meaning(" ".join(alone[index])), flags[index])) for index in flags),
        at_odds_served=sum(bool(served[index] and objection(meaning(served[index]), flags[index])) for index in flags),
    )
