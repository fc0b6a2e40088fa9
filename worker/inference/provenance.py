"""Provenance: all that is needed to compute a reading again, in the form that the audit chain holds."""

import json
import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

import torch

from dicom_node.dataset.header import Header
from dicom_node.results.report import ImageResult
from models.bundle.folders import Bundle
from models.bundle.manifest import Manifest
from worker.audit.events import Provenance
from worker.inference.pipeline import Pipeline, StudyReading
from worker.inference.readers.image_result import ImageReading, findings

_SOFTWARE = {"python": platform.python_version(), "cpu_instructions": torch.backends.cpu.get_cpu_capability()} | {
    name: version(name) for name in ("wetread", "torch", "timm", "numpy", "pillow", "pydicom", "imagecodecs")
}
_runtime_version = cache(version)


def provenance_of(pipeline: Pipeline, reading: StudyReading, inputs: Sequence[str]) -> Provenance:
    """The provenance of a reading. `inputs` are the SHA-256 digests of its files."""
    classifier = pipeline.classifier
    labels, network = classifier.manifest.labels, pipeline.drafter or classifier.predictor
    fields = {
        **_identity((pipeline.drafter or classifier).bundle),
        "thresholds": {label.name: label.threshold for label in labels},
        "software": _SOFTWARE | {network.runtime: _runtime_version(network.runtime)},
        "device": classifier.device_name,
        "precision": classifier.precision,
        "runtime": network.runtime,
        "batch_shapes": network.batch_shapes,
        "images": [{"sha256": sha256, **one.as_json()} for sha256, one in zip(inputs, reading.images, strict=True)],
    }
    if borderline := {label.name: label.borderline_threshold for label in labels if label.borderline_threshold}:
        fields["borderline_thresholds"] = borderline
    if classifier.disabled:
        fields["disabled_findings"] = classifier.disabled
    if pipeline.drafter:
        fields |= {"classifier": _identity(classifier.bundle), **reading.drafting}
    return Provenance.model_validate_json(json.dumps(fields))  # Through JSON, so that it equals a stored one.


def readings_in(provenance: Provenance, manifest: Manifest, headers: Sequence[Header]) -> list[ImageReading]:
    """A classifier's readings of single-frame images, rebuilt from what it recorded."""
    readings = []
    for header, image in zip(headers, provenance.images, strict=True):
        found = []
        if image["scores"]:
            scores = [image["scores"][label.name] for label in manifest.labels]
            found = findings(manifest, scores, image["small"], image.get("places"))
        result = ImageResult(header, image["status"], image["reason"], found, mirrored=image.get("mirrored", False))
        readings.append(ImageReading(result, image))
    return readings


def _identity(bundle: Bundle) -> dict[str, object]:
    return {
        "bundle": {"name": bundle.manifest.name, "sha256": bundle.digest},
        "backbone": bundle.manifest.backbone.model_dump(),
        "preprocessing": bundle.manifest.preprocessing.model_dump(),
    }
