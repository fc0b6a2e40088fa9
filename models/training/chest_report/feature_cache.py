"""The visual features of studies during training. Those of a frozen network are computed once, and kept on disk."""

import copy
import hashlib
from collections.abc import Sequence
from functools import cached_property
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from models.bundle.draft_manifest import DraftDesign
from models.data.examples import Loader
from models.inference.runtime.networks import as_batch
from models.nn.lora import merge
from models.nn.precision import granted, narrowed
from models.tasks.chest_report.drafter import views
from models.tasks.chest_report.serving import BorrowedVisual, ServedReport
from models.tasks.chest_report.studies import ReportedStudy

_FRONTAL_ALONE = 0.2
"""The share of training studies that are shown without their lateral, since some studies arrive without one."""


class FeatureCache:
    """Gives the grids of visual features of any studies."""

    def __init__(self, served: ServedReport, design: DraftDesign, load: Loader, folder: Path) -> None:
        """`folder` must be for this visual network alone. It gets a file for each image, named by its digest."""
        self._served, self._design, self._load, self._folder = served, design, load, folder
        self._device = next(served.parameters()).device
        self._paths: dict[str, Path] = {}

    def grids(self, studies: Sequence[ReportedStudy], rng: np.random.Generator | None = None) -> Tensor:
        """Studies x cells x features. With `rng`, as in training, some laterals are left out at random."""
        files = []
        for study in studies:
            left_out = rng is not None and rng.random() < _FRONTAL_ALONE
            files += views(self._design.views, study.file, None if left_out else study.lateral)
        if not isinstance(self._served.visual, BorrowedVisual):
            return self._served.grids(self._batch(files))
        cells = torch.cat([load_file(self._cached(file))["cells"] for file in files]).to(self._device)
        return cells.reshape(len(studies), -1, cells.shape[2])

    @cached_property
    def _frozen(self) -> nn.Module:
        """The visual network as it is served by default: with merged adapters, and in bfloat16 if that is native."""
        visual = copy.deepcopy(self._served.visual).eval().requires_grad_(False)
        merge(visual)
        return narrowed(visual, granted(self._device, "auto"))

    def _batch(self, files: Sequence[Traversable]) -> Tensor:
        return as_batch([self._load(file) for file in files], self._design.preprocessing, self._device)

    def _cached(self, file: Traversable) -> Path:
        """The file with an image's features, which is written first if it is not there."""
        if str(file) not in self._paths:
            self._paths[str(file)] = self._folder / f"{hashlib.sha256(file.read_bytes()).hexdigest()}.safetensors"
        path = self._paths[str(file)]
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                cells = self._frozen(self._batch([file]))
            partial = path.with_suffix(".partial")
            save_file({"cells": cells.contiguous().cpu()}, partial)
            partial.replace(path)
        return path
