"""`wetread models enroll`: a new bundle with one class more, from a few examples and no training."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import torch
from torch import nn

from models.bundle.folders import Bundle, drafting, open_bundle, write_manifest
from models.bundle.manifest import Label
from models.data.examples import NO_FINDING
from models.errors import ModelError
from models.inference.classifier import Classifier
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.networks import as_batch, load_network, save_weights
from models.tasks.capsule.labels import FINDING, VOCABULARY
from models.tasks.capsule.network import CapsuleArchitecture, RelationNetwork
from models.tasks.capsule.options import MAX_SHOTS

_MORE_LIKE_THE_EXAMPLES = 0.5
"""The score of a frame that is as like the examples as it is like the nearest trained kind."""


def enrol(
    classifier: Classifier, backbone: Path, name: str, examples: Mapping[str, Picture], out: Path, tag: str
) -> Bundle:
    """Write a bundle that also scores the class `name`. The keys of `examples` name them in error messages."""
    manifest = classifier.manifest
    if not 1 <= len(examples) <= MAX_SHOTS:
        raise ModelError(f"a class takes 1 to {MAX_SHOTS} examples, not {len(examples)}")
    label = Label(
        name=name,
        code=name.upper(),
        scheme="99WETREAD",
        meaning=name.replace("_", " ").capitalize(),
        threshold=_MORE_LIKE_THE_EXAMPLES,
        unvalidated=True,
    )
    known = [NO_FINDING, *(other.name for other in manifest.labels)]
    if label.name in known or VOCABULARY.get(label.name) == FINDING.name:
        raise ModelError(f"{manifest.name} has the class {label.name} already")
    for file, picture in examples.items():
        if refusal := classifier.read(picture).refusal:
            raise ModelError(f"{file} cannot be an example: {refusal}")

    served = load_network(classifier.bundle, backbone)
    network = cast(RelationNetwork, served.network)
    with torch.no_grad():
        support = network.support(as_batch(list(examples.values()), manifest.preprocessing))
    network.supports = nn.Parameter(torch.cat([network.supports, support[None]]))
    sizes = CapsuleArchitecture.model_validate(manifest.architecture)
    changes = {
        "tag": tag,
        "architecture": sizes.model_copy(update={"enrolled": (*sizes.enrolled, label.name)}).model_dump(mode="json"),
        "labels": (*manifest.labels, label),
    }
    with drafting(out) as draft:
        write_manifest(draft, manifest.model_copy(update=changes | save_weights(served, manifest.preprocessing, draft)))
    return open_bundle(out)
