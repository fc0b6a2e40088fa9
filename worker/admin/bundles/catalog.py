"""The bundles that an installation knows: listing them, loading one, and fetching their backbones."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from models.bundle import backbones
from models.bundle.folders import Bundle, find_bundle, shipped_bundles
from models.bundle.manifest import NO_BACKBONE, Backbone
from models.errors import ModelError
from worker.errors import InvalidRequestError, NotFoundError, reraised
from worker.settings import Settings
from worker.storage import atomic
from worker.storage.local import DataFolder

if TYPE_CHECKING:
    from models.inference.classifier import Classifier
    from models.inference.runtime.loading import Loaded


def known_bundles(settings: Settings) -> list[Bundle]:
    """The shipped bundles, and any other that the settings name."""
    routed = settings.router(DataFolder.of(settings).routed_bundle).bundles
    return list(({bundle.digest: bundle for bundle in shipped_bundles()} | routed).values())


def fetch_backbones(settings: Settings, folder: Path) -> Iterator[Backbone]:
    """Put the backbone of each known bundle into a folder, for a machine with no internet. Yields each in turn."""
    for backbone in dict.fromkeys(bundle.manifest.backbone for bundle in known_bundles(settings)):
        if backbone == NO_BACKBONE:
            continue
        name = DataFolder.of(settings).backbone(backbone.sha256).name
        atomic.write(folder / name, backbones.verified(backbone).read_bytes())
        yield backbone


def load_model(settings: Settings, model: str) -> "Loaded":
    """Load a model, a shipped bundle or a bundle's folder onto the device of the settings."""
    with reraised(ModelError, NotFoundError):
        bundle = find_bundle(model)

    # torch takes seconds to import, so a wrong name is reported first.
    from models.inference.runtime.devices import choose_device
    from models.inference.runtime.loading import load

    backbone = DataFolder.of(settings).find_backbone(bundle.manifest.backbone)
    return load(bundle, backbone, choose_device(settings.worker.device))


def load_classifier(settings: Settings, model: str) -> "Classifier":
    """Load a model as `load_model` does, if it is a classifier."""
    loaded = load_model(settings, model)

    from models.inference.classifier import Classifier

    if not isinstance(loaded, Classifier):
        raise InvalidRequestError(f"{loaded.manifest.name} writes text, and this needs a classifier")
    return loaded
