"""All that it takes to compute a reading again, as the audit chain holds it."""

import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from dicom_node.dataset.header import Header
from dicom_node.results.report import ImageResult
from models.bundle.folders import Bundle
from models.bundle.manifest import Manifest
from worker.inference.pipeline import Pipeline, StudyReading
from worker.inference.readers.image_result import ImageReading, findings

Provenance = dict[str, Any]

_SOFTWARE = {"python": platform.python_version()} | {
    name: version(name) for name in ("wetread", "torch", "timm", "numpy", "pillow", "pydicom", "imagecodecs")
}


def provenance_of(pipeline: Pipeline, reading: StudyReading, inputs: Sequence[str]) -> Provenance:
    reader = pipeline.reader
    drafted = {"classifier": _identity(reader.bundle), "draft": reading.report.draft, **reading.drafting}
    lower = {one.name: one.borderline_threshold for one in reader.manifest.labels if one.borderline_threshold}
    provenance = {
        **_identity((pipeline.drafter or reader).bundle),
        **(drafted if pipeline.drafter else {}),
        "thresholds": {label.name: label.threshold for label in reader.manifest.labels},
        **({"borderline_thresholds": lower} if lower else {}),
        "software": _SOFTWARE,
        "device": reader.device_name,
        "precision": reader.precision,
        "images": [{"sha256": sha256, **one.as_json()} for sha256, one in zip(inputs, reading.images, strict=True)],
    }
    return dict(json.loads(json.dumps(provenance)))  # So that it equals one that has been stored.


def readings_in(provenance: Provenance, manifest: Manifest, headers: Sequence[Header]) -> list[ImageReading]:
    """A classifier's readings of images of one frame, as it recorded them."""
    readings = []
    for header, image in zip(headers, provenance["images"], strict=True):
        scores = image["scores"] and [image["scores"][label.name] for label in manifest.labels]
        found = findings(manifest, scores, image["small"], image.get("places")) if scores else ()
        result = ImageResult(header, image["status"], image["reason"], found, mirrored=image.get("mirrored", False))
        readings.append(ImageReading(result, image))
    return readings


def _identity(bundle: Bundle) -> dict[str, object]:
    return {
        "bundle": {"name": bundle.manifest.name, "sha256": bundle.digest},
        "backbone": bundle.manifest.backbone.model_dump(),
        "preprocessing": bundle.manifest.preprocessing.model_dump(),
    }
