"""Findings with their names and their urgency, from what the database and the bundles hold."""

from collections.abc import Iterable
from functools import lru_cache

from dicom_node.results.presentation.findings import Urgency, by_urgency, short_name, urgency_of
from dicom_node.results.report import CodedTerm, Finding
from models.bundle.folders import Bundle
from models.bundle.manifest import Label, Manifest
from models.errors import ModelError
from worker.db.tables import Result
from worker.storage.local import DataFolder


def kept_bundle(folder: DataFolder, digest: str) -> Bundle | None:
    """The data folder's copy of a bundle, or None if it has been lost. Only the first call reads its weights."""
    try:
        return _kept_bundle(folder, digest)
    except ModelError:
        return None


@lru_cache(maxsize=64)
def _kept_bundle(folder: DataFolder, digest: str) -> Bundle:
    return folder.bundle(digest)


def labels_of(bundle: Bundle | None) -> dict[str, Label]:
    """A classifier's findings by their labels. A bundle that writes drafts has none."""
    if bundle and isinstance(bundle.manifest, Manifest):
        return {label.name: label for label in bundle.manifest.labels}
    return {}


def stored_findings(folder: DataFolder, result: Result) -> list[Finding]:
    """A result's findings, the most urgent first, without opening its document."""
    labels = labels_of(kept_bundle(folder, result.job.classifier or result.job.bundle or ""))
    return by_urgency(
        Finding(
            one["label"],
            _concept(one["label"], labels.get(one["label"])),
            one["score"],
            one["threshold"],
            one["flagged"],
            performance="",
            unvalidated=one.get("unvalidated", False),
            borderline=one.get("borderline", False),
            side=one.get("side"),
        )
        for one in result.findings
    )


def labels_with(urgency: Urgency, bundles: Iterable[Bundle]) -> set[str]:
    """The labels of these bundles' findings that have this urgency."""
    return {
        name
        for bundle in bundles
        for name, label in labels_of(bundle).items()
        if urgency_of(Finding(name, _concept(name, label), 0, None, None, "")) == urgency
    }


def _concept(name: str, label: Label | None) -> CodedTerm:
    return CodedTerm(label.code, label.meaning, label.scheme) if label else CodedTerm("", short_name(name))
