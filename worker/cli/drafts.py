"""The figures of a model that writes text, as tables for the terminal."""

from models.bundle.draft_manifest import DraftEvaluation, DraftFigures, TextFigures
from worker.cli.common import print_table


def print_draft_evaluation(name: str, evaluation: DraftEvaluation) -> None:
    """Print a drafter's figures, both alone and as it is served behind its classifier."""
    print_draft_figures(name, evaluation, {f"as served, behind {evaluation.classifier}": evaluation.served})
    print(
        f"{evaluation.drafted} studies get a draft. At odds with the classifier: "
        f"{evaluation.at_odds_alone} drafts of the model alone, and {evaluation.at_odds_served} as served.\n"
    )


def print_draft_figures(name: str, figures: DraftFigures, more: dict[str, TextFigures] | None = None) -> None:
    """Print a drafter's figures beside those of the best constant reports. `more` adds rows."""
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
