"""All that it takes to compute a reading again, as the audit chain holds it."""

import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from dicom_node.header import Header
from dicom_node.results.report import ImageResult
from models.bundles import Bundle
from models.manifest import Manifest
from worker.reading.outcomes import ImageReading, findings
from worker.reading.panel import Panel, StudyReading

Proof = dict[str, Any]

_SOFTWARE = {"python": platform.python_version()} | {
    name: version(name) for name in ("wetread", "torch", "timm", "numpy", "pillow", "pydicom", "imagecodecs")
}


def proof_of(panel: Panel, reading: StudyReading, inputs: Sequence[str]) -> Proof:
    reader = panel.reader
    drafted = {"classifier": _identity(reader.bundle), "draft": reading.report.draft, **reading.drafting}
    lower = {one.name: one.borderline_threshold for one in reader.manifest.labels if one.borderline_threshold}
    proof = {
        **_identity((panel.drafter or reader).bundle),
        **(drafted if panel.drafter else {}),
        "thresholds": {label.name: label.threshold for label in reader.manifest.labels},
        **({"borderline_thresholds": lower} if lower else {}),
        "software": _SOFTWARE,
        "device": reader.device_name,
        "precision": reader.precision,
        "images": [{"sha256": sha256, **one.as_json()} for sha256, one in zip(inputs, reading.images, strict=True)],
    }
    return dict(json.loads(json.dumps(proof)))  # So that it equals one that has been stored.


def readings_in(proof: Proof, manifest: Manifest, headers: Sequence[Header]) -> list[ImageReading]:
    """A classifier's readings of images of one frame, as it recorded them."""
    readings = []
    for header, image in zip(headers, proof["images"], strict=True):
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
