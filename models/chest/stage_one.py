"""Stage 1: train the two branches under a plain linear head."""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models import checkpoints
from models.augmentation import augment
from models.chest.features import Features
from models.chest.labels import NODES
from models.chest.network import ChestNetwork
from models.datasets import Example, Loader, truth
from models.preprocessing import Picture, prepare, resize

log = logging.getLogger(__name__)

BATCH = 24
COARSE = 128
"""The resolution to which a coarse phase lowers every film, so that sharpness says nothing of disease."""


@dataclass(frozen=True)
class Phase:
    epochs: int
    learning_rate: float
    detail_side: int | None = None
    """Set in a coarse phase, whose films need fewer tokens."""


@dataclass(frozen=True)
class Trainer:
    network: ChestNetwork
    load: Loader
    side: int
    device: torch.device
    seed: int
    checkpoint_dir: Path

    def fit(self, phase: Phase, train: Sequence[Example], val: Sequence[Example], history: str) -> str:
        """Run or resume one phase. `history` names all that came before; the result includes this phase."""
        rows = [(example.source, example.file.name, sorted(example.labels)) for example in train]
        history = hashlib.sha256(repr((history, self.seed, phase, rows)).encode()).hexdigest()
        checkpoint = self.checkpoint_dir / f"{history[:16]}.safetensors"
        optimiser = torch.optim.AdamW(
            [tensor for tensor in self.network.parameters() if tensor.requires_grad], weight_decay=0.01
        )
        name = "coarse" if phase.detail_side else "sharp"
        if done := checkpoints.restore(checkpoint, self.network, optimiser):
            log.info("stage 1, %s: %d of %d epochs restored from a checkpoint", name, done, phase.epochs)
        for epoch in range(done, phase.epochs):
            log.info("stage 1, %s: epoch %d of %d on %d films", name, epoch + 1, phase.epochs, len(train))
            loss = self._epoch(phase, epoch, train, optimiser)
            checkpoints.save(checkpoint, self.network, optimiser, epoch + 1)
            auc = Features(self.features(val, phase.detail_side)[0], truth(val, NODES)).mean_auc(self.network)
            log.info("stage 1, %s: loss %.4f, validation mean AUC %.3f", name, loss, auc)
        return history

    @torch.no_grad()
    def features(
        self, examples: Sequence[Example], detail_side: int | None = None, lower_some: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The network's features of unaltered films. `lower_some` gives every fourth a low resolution."""
        self.network.eval()
        outputs = []
        for start in range(0, len(examples), BATCH):
            pictures = [self.load(example.file) for example in examples[start : start + BATCH]]
            if lower_some:
                pictures[::4] = [resize(picture, COARSE) for picture in pictures[::4]]
            outputs.append(self.network.features(self._batch(pictures), detail_side))
        branches, layouts = zip(*outputs, strict=True)
        return torch.cat(branches), torch.cat(layouts)

    def _epoch(self, phase: Phase, epoch: int, train: Sequence[Example], optimiser: torch.optim.AdamW) -> float:
        rng = np.random.default_rng([self.seed, epoch, len(train)])
        torch.manual_seed(int(rng.integers(2**31)))
        self.network.train()
        batches = np.array_split(rng.permutation(len(train)), math.ceil(len(train) / BATCH))
        total = 0.0
        for step, indices in enumerate(batches):
            progress = (epoch + (step + 0.5) / len(batches)) / phase.epochs
            warm_up, decay = min(1, progress / 0.05), (1 + math.cos(math.pi * progress)) / 2
            optimiser.param_groups[0]["lr"] = phase.learning_rate * warm_up * decay
            examples = [train[index] for index in indices]
            films = []
            for example in examples:
                lowered = int(rng.integers(COARSE, self.side)) if rng.random() < 0.25 else self.side
                films.append(augment(self.load(example.file), self.side, COARSE if phase.detail_side else lowered, rng))
            logits = self.network(self._batch(films), phase.detail_side)
            loss = functional.binary_cross_entropy_with_logits(logits, torch.tensor(truth(examples, NODES)).to(logits))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            optimiser.step()
            total += loss.item()
            if step % 50 == 49:
                log.info("  batch %d of %d", step + 1, len(batches))
        return total / len(batches)

    def _batch(self, pictures: Sequence[Picture]) -> Tensor:
        films = np.stack([prepare(picture, self.side) for picture in pictures])
        return torch.from_numpy(films).unsqueeze(1).to(self.device)
