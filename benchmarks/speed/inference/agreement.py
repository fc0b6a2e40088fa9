"""The served precision against float32, on the test splits, each image wrapped as DICOM."""

import numpy as np
from sklearn.metrics import roc_auc_score

from models.bundle.manifest import reaches
from models.data.examples import truth
from models.inference import threads
from tests.support.data import SOURCES, examples, through_dicom
from worker.admin.bundles.catalog import load_classifier
from worker.cli.common import print_table
from worker.settings import Settings


def measured(task, source):
    """One task's row of the table."""
    exact, test = load_classifier(Settings(), task), examples(task, f"{source}.zip", "test")
    tuned, labels = exact.at("auto"), exact.manifest.labels
    size = 16 if task in ("colon", "capsule") else 1
    batches = (
        [through_dicom(one, task != "chest") for one in test[start : start + size]]
        for start in range(0, len(test), size)
    )
    both = threads.in_order(lambda batch: zip(exact.read_batch(batch), tuned.read_batch(batch), strict=True), batches)
    pairs = [pair for batch in both for pair in batch]
    scores = np.array([[one.scores for one in pair] for pair in pairs]).swapaxes(0, 1)
    actual = truth(test, [one.name for one in labels])
    flags = reaches(scores, np.array([one.threshold or np.inf for one in labels]))
    aucs = [
        roc_auc_score(actual, one, average=None) if len(labels) > 1 else roc_auc_score(actual, one) for one in scores
    ]
    declines = sum(bool(one.refusal) != bool(other.refusal) for one, other in pairs)
    changes = (np.ptp(scores, axis=0).max(), abs(np.mean(aucs[0]) - np.mean(aucs[1])), np.ptp(aucs, axis=0).max())
    return (
        task,
        tuned.precision,
        len(test),
        f"{np.mean(aucs[1]):.4f}",
        *(f"{one:.4f}" for one in changes),
        (flags[0] != flags[1]).sum(),
        declines,
    )


def main(_):
    """Print how far the served precision moves scores, AUCs and flags."""
    columns = (
        "model",
        "precision",
        "images",
        "mean AUC",
        "largest change: score",
        "mean AUC",
        "any AUC",
        "flags flipped",
        "declines",
    )
    print_table(columns, [measured(*pair) for pair in SOURCES.items()])
