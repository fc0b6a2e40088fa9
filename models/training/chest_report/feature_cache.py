"""The visual features of studies in training. Those of a frozen network are worked out once, and kept on disk."""

import hashlib
from collections.abc import Sequence
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from models.bundle.draft_manifest import DraftDesign
from models.data.examples import Loader
from models.inference.runtime.networks import as_batch
from models.tasks.chest_report.serving import Borrowed, Served
from models.tasks.chest_report.studies import Study

_FRONTAL_ALONE = 0.2
"""So often a training study is shown without its lateral, since some arrive so."""


class FeatureCache:
    def __init__(self, served: Served, design: DraftDesign, load: Loader, folder: Path) -> None:
        """`folder` is for this visual network alone."""
        self._served, self._design, self._load, self._folder = served, design, load, folder
        self._device = next(served.parameters()).device
        self._kept: dict[str, Path] = {}

    def grids(self, studies: Sequence[Study], rng: np.random.Generator | None = None) -> Tensor:
        files = []
        for study in studies:
            alone = study.lateral is None or (rng is not None and rng.random() < _FRONTAL_ALONE)
            files += [study.file, study.file if alone else study.lateral or study.file][: self._design.views]
        if not isinstance(self._served.visual, Borrowed):
            return self._served.grids(self._batch(files))
        cells = torch.cat([load_file(self._keep(file))["cells"] for file in files]).to(self._device)
        return cells.reshape(len(studies), -1, cells.shape[2])

    def _batch(self, files: Sequence[Traversable]) -> Tensor:
        return as_batch([self._load(file) for file in files], self._design.preprocessing, self._device)

    def _keep(self, file: Traversable) -> Path:
        if str(file) not in self._kept:
            self._kept[str(file)] = self._folder / f"{hashlib.sha256(file.read_bytes()).hexdigest()}.safetensors"
        if not (path := self._kept[str(file)]).exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                cells = self._served.visual.eval()(self._batch([file]))
            save_file({"cells": cells.contiguous().cpu()}, path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        return path
