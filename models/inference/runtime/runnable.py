"""A bundle's network on a device, which has passed its known-answer test and is ready to run."""

import copy
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Self, TypeVar

import torch
from cachetools import cached
from torch import nn

from models.bundle.folders import WEIGHTS, Bundle
from models.bundle.manifest import Design
from models.inference.pictures.preprocessing import prepare
from models.inference.runtime.devices import batch_size, batcher_of, device_name, without_tf32
from models.inference.runtime.engines import cache
from models.inference.runtime.engines.eager import TorchEngine
from models.inference.runtime.engines.interface import Engine, Shape, Values
from models.inference.runtime.networks import inference_network, known_pattern, require_known_answer
from models.nn.precision import granted, narrowed

Loaded = TypeVar("Loaded")


class Runnable:
    """A bundle's network in one precision. Its copies in other precisions share all that has been loaded."""

    part = ""
    """The name of the module that reads the images, if that is not the whole network."""
    also_float32 = False
    """Whether float32 must be at hand beside a narrow precision."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device, precision: str = "float32") -> None:
        self.bundle, self.device, self.device_name = bundle, device, device_name(device)
        self._backbone, self._loading = backbone, threading.Lock()
        self._engines: dict[str, Engine] = {}
        self._torch_network = once(self._build_torch_network)
        self._use(precision)

    def at(self, precision: str) -> Self:
        """Return the same model in another precision, or in float32 if the device lacks that one."""
        other = copy.copy(self)
        other._use(precision)
        return other

    @property
    def runtime(self) -> str:
        """The name of the library that runs the network."""
        return self._engines[self.precision].runtime

    @property
    def batch_shapes(self) -> dict[str, Shape]:
        """The shape that every batch has, for each precision that is used."""
        return {precision: self._engines[precision].shape for precision in self._precisions}

    def _infer(self, images: Sequence[Values], precision: str) -> list[list[Values]]:
        """The network's outputs for each prepared image. The images may share a batch with those of other threads."""
        return batcher_of(self.device).run(self._engines[precision], images)

    def _answer(self, outputs: list[Values]) -> Sequence[float]:
        """The logits that the manifest's known answer is compared with, from the outputs for the test pattern."""
        return list(outputs[0])

    def _use(self, precision: str) -> None:
        self.precision = granted(self.device, precision)
        self._precisions = sorted({self.precision, "float32"} if self.also_float32 else {self.precision})
        if self._engines.keys() >= set(self._precisions):
            return
        with self._loading:
            how = self.bundle.manifest.preprocessing
            for name, engine in self._load([one for one in self._precisions if one not in self._engines]).items():
                (outputs,) = batcher_of(self.device).run(engine, [prepare(known_pattern(how.colour), how)])
                require_known_answer(self._answer(outputs), self.bundle, name)
                self._engines[name] = engine

    def _load(self, precisions: Collection[str]) -> dict[str, Engine]:
        return self._compiled(precisions) if self.device.type == "cpu" else self._in_torch(precisions)

    def _in_torch(self, precisions: Collection[str]) -> dict[str, Engine]:
        network = self._torch_network().get_submodule(self.part)
        return {one: TorchEngine(narrowed(network, one), self._shape(one), self.device) for one in precisions}

    def _compiled(self, precisions: Collection[str]) -> dict[str, Engine]:
        request = cache.CompileRequest(
            design=self.bundle.manifest,
            weights=self.bundle.folder / WEIGHTS,
            backbone=self._backbone,
            part=self.part,
            shapes={one: self._shape(one) for one in precisions},
        )
        return cache.engines(request)

    def _shape(self, precision: str) -> Shape:
        """float32 takes small batches even of tiles and frames, as it mostly gets the few that are in doubt."""
        manifest = self.bundle.manifest
        reads = manifest.reads if isinstance(manifest, Design) and precision != "float32" else "images"
        how = manifest.preprocessing
        return batch_size(self.device, reads), 3 if how.colour else 1, how.side, how.side

    def _build_torch_network(self) -> nn.Module:
        without_tf32()
        return inference_network(self.bundle.manifest, self.bundle.folder / WEIGHTS, self._backbone).to(self.device)


def once(load: Callable[[], Loaded]) -> Callable[[], Loaded]:
    """Return a function that calls `load` only the first time. Other threads wait for that call."""
    return cached({}, condition=threading.Condition())(load)
