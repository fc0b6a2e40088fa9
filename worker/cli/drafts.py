"""What train and evaluate do for a model that writes text."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from models.bundle import registry
from models.bundle.draft_manifest import DraftFigures, TextFigures
from worker.cli.common import print_json, print_table
from worker.errors import SettingsError

if TYPE_CHECKING:
    from models.inference.classifier import Classifier
    from models.inference.runtime.drafter import Drafter


def evaluate_drafts(
    drafter: "Drafter", reader: "Classifier", data: list[Path], splits: tuple[str, ...], meteor: bool, json: bool
) -> None:
    from models.data.examples import by_source
    from worker.admin.bundles.pictures import load_picture, patient_of

    task = registry.task(drafter.manifest.task)
    read_studies, evaluate_drafter = (
        task.module("studies").read_studies,
        task.evaluation_module("evaluate").evaluate_drafter,
    )
    if not (parts := by_source(read_studies(data, patient_of), *splits)):
        raise SettingsError(f"no study is in the {splits[0]} split")
    load = partial(load_picture, colour=False, restored=reader.manifest.preprocessing.restores)
    for part in parts:
        trial = evaluate_drafter(drafter, reader, part, load, meteor)
        if json:
            print_json(trial.model_dump())
            continue
        print_draft_figures(drafter.manifest.name, trial, {f"as served, behind {trial.classifier}": trial.served})
        print(
            f"{trial.drafted} studies get a draft. At odds with the classifier: "
            f"{trial.at_odds_alone} drafts of the model alone, and {trial.at_odds_served} as served.\n"
        )


def print_draft_figures(name: str, figures: DraftFigures, more: dict[str, TextFigures] | None = None) -> None:
    print(f"{name} on {figures.studies} {figures.split} studies of {figures.data}, with 95% intervals")
    writers = {
        "the model alone": figures.model,
        **(more or {}),
        "best constant for BLEU-4": figures.constant_for_bleu,
        "best constant for macro F1": figures.constant_for_findings,
    }
    print_table(
        ("", *(f"BLEU-{n}" for n in "1234"), "ROUGE-L", "METEOR", "finding macro F1", "micro F1", "distinct"),
        (
            (writer, *got.bleu, got.rouge_l, got.meteor, got.finding_macro_f1, got.finding_micro_f1, got.distinct)
            for writer, got in writers.items()
        ),
    )
