"""The models that a worker keeps loaded, and the state of the device that they run on."""

import logging
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from models.bundle.folders import Bundle
from models.errors import ModelError
from models.inference.runtime.devices import choose_device, images_at_once
from models.inference.runtime.loading import Loaded, load
from worker.errors import DeviceError
from worker.inference.pipeline import Pipeline
from worker.inference.readers.device_faults import device_error, failed_self_test
from worker.logs import describe
from worker.settings import Settings
from worker.storage.local import DataFolder

log = logging.getLogger(__name__)

_NVIDIA_DRIVER = Path("/proc/driver/nvidia")
_SPARE = 12
"""Room for what a reload adds, and for a replay, which may ask for every bundle that there ever was."""


class ModelCache:
    """Loaded models, by the digest of their bundle. The one that was used longest ago makes room."""

    def __init__(self, settings: Settings, bundles: Mapping[str, Bundle] | None = None) -> None:
        """Bundles come from the data folder. Given `bundles`, it uses those, and writes nothing there."""
        self._folder, self._device = DataFolder.of(settings), choose_device(settings.worker.device)
        if settings.worker.device == "auto" and self._device.type == "cpu" and _NVIDIA_DRIVER.exists():
            log.warning("this machine has an NVIDIA driver, but torch can use no GPU: the models run on the CPU")
        self._bundles, self._loading = bundles, threading.Lock()
        self._precision = settings.worker.precision
        self._fault: str | None = None
        self.model = lru_cache(len(settings.named_bundles) + _SPARE)(self._load)

    @property
    def jobs_at_once(self) -> int:
        """How many jobs should run side by side, so that the device has work while some decode or write."""
        return images_at_once(self._device)

    def pipeline(
        self,
        bundle: str,
        classifier: str | None,
        precision: str,
        heat_maps: bool = False,
        disabled: Collection[str] = (),
    ) -> Pipeline:
        """The pipeline of a bundle, with its models loaded and the `disabled` findings left out."""
        with self._loading:
            return Pipeline.of(self.model, bundle, classifier, precision, heat_maps).without(disabled)

    @contextmanager
    def running(
        self,
        bundle: str,
        classifier: str | None,
        precision: str,
        heat_maps: bool = False,
        disabled: Collection[str] = (),
    ) -> Iterator[Pipeline]:
        """A pipeline for a `with` block. If the device fails in it, this and every later use raise DeviceError."""
        self.check()
        with self._loading_of(bundle):
            pipeline = self.pipeline(bundle, classifier, precision, heat_maps, disabled)
        try:
            yield pipeline
        except (OSError, ModelError):
            raise
        except Exception as error:
            self._fault = self._fault or device_error(error) or failed_self_test(pipeline.classifier)
            self.check()
            raise

    def preload(self, bundle: str, precision: str) -> None:
        """Load a bundle now, so that the first job need not wait for it."""
        with self._loading_of(bundle):
            self.model(bundle).at(precision)

    def check(self) -> None:
        """Raise DeviceError if the device has failed in this process."""
        if self._fault:
            raise DeviceError(f"the device {self._device} has failed: {self._fault}")

    @contextmanager
    def _loading_of(self, bundle: str) -> Iterator[None]:
        """Around the loading of a bundle. No study has a part in that, so every error is the machine's fault."""
        try:
            yield
        except (OSError, ModelError):
            raise
        except Exception as error:
            self._fault = self._fault or device_error(error)
            self.check()
            raise ModelError(f"the bundle {bundle:.12} cannot be loaded: {describe(error)}") from error

    def _load(self, digest: str) -> Loaded:
        if self._bundles:
            bundle = self._bundles[digest]
            return load(bundle, self._folder.find_backbone(bundle.manifest.backbone), self._device, self._precision)
        bundle = self._folder.bundle(digest)
        model = load(bundle, self._folder.keep_backbone(bundle.manifest.backbone), self._device, self._precision)
        log.info("loaded %s on %s", bundle.manifest.name, model.device_name)
        return model
