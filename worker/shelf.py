"""What a worker takes from the data folder: models, which it keeps loaded, and inputs."""

import logging
from functools import lru_cache
from pathlib import Path

from dicom_node.header import Header
from models.digests import file_sha256
from models.loading import Loaded, load
from models.reader import choose_device
from worker.data_folder import DataFolder
from worker.reading.panel import Panel
from worker.settings import Settings

log = logging.getLogger(__name__)

_SPARE = 4
"""Room for models that no route names. A replay may ask for every bundle that there ever was."""


class Shelf:
    def __init__(self, settings: Settings) -> None:
        self._folder, self._device = DataFolder(settings.data_dir), choose_device(settings.worker.device)
        self.model = lru_cache(len({route.model for route in settings.routes}) + _SPARE)(self._load)

    def panel(self, bundle: str, classifier: str | None, precision: str) -> Panel:
        return Panel.of(self.model, bundle, classifier, precision)

    def open(self, sha256: str) -> tuple[Header, Path]:
        path = self._folder.instance(sha256)
        if file_sha256(path) != sha256:
            # Not even its header can be trusted to name the patient. Sending the image again mends the file.
            raise OSError(f"{path} has changed since it was received")
        return Header.read(path), path

    def _load(self, digest: str) -> Loaded:
        bundle = self._folder.bundle(digest)
        model = load(bundle, self._folder.keep_backbone(bundle.manifest.backbone), self._device)
        log.info("loaded %s on %s", bundle.manifest.name, model.device_name)
        return model
