"""The training loop that every task uses. It is seeded, resumable, and in mixed precision where that is faster."""

import hashlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from models.data.examples import Example
from models.nn.lora import trained_tensors
from models.nn.precision import mixed_precision
from models.progress import tracked
from models.training import checkpoints

log = logging.getLogger(__name__)

Loss = Callable[[Sequence[Example], np.random.Generator], Tensor]
"""A function that returns the loss of a batch. Its random choices come from the given generator."""
_PROGRESS_SECONDS = 30


@dataclass(frozen=True)
class Schedule:
    """The length, batch size and learning rate of one phase of training."""

    epochs: int
    learning_rate: float
    batch: int
    annealed: bool = True
    """True: AdamW, with a warm-up and cosine annealing. False: plain Adam at a constant rate."""
    averaged: int = 0
    """The number of last epochs whose weights are averaged to give the final network."""

    def rate(self, progress: float) -> float:
        """Return the learning rate at `progress`, which runs from 0 to 1 over the phase."""
        if not self.annealed:
            return self.learning_rate
        warm_up = min(1, progress / 0.05)
        factor = warm_up * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * factor


class Halving(Schedule):
    """A schedule that halves the learning rate every ten epochs."""

    def rate(self, progress: float) -> float:
        """Return the learning rate at `progress`."""
        return self.learning_rate * math.pow(0.5, progress * self.epochs // 10)


class Decaying(Schedule):
    """A schedule that lowers the learning rate by a fifth every epoch."""

    def rate(self, progress: float) -> float:
        """Return the learning rate at `progress`."""
        return self.learning_rate * math.pow(0.8, int(progress * self.epochs))


@dataclass
class Fitter:
    """The trainer of one network. It runs one phase after another, and saves a checkpoint after each epoch."""

    network: nn.Module
    seed: int
    checkpoint_dir: Path
    history: str
    """A digest of all that has shaped the network so far. Only a checkpoint with the same history is resumed."""
    measure: str = "AUC"
    """The name of the validation figure, for the log."""
    doubled: str | None = None
    """A prefix. Tensors whose names start with it learn at twice the rate."""

    def fit(
        self, name: str, schedule: Schedule, train: Sequence[Example], loss: Loss, validate: Callable[[], float]
    ) -> None:
        """Run one phase of training, from its checkpoint if there is one. `validate` gives the figure to log."""
        rows = [(example.source, example.image, sorted(example.labels)) for example in train]
        self.history = hashlib.sha256(repr((self.history, self.seed, name, schedule, rows)).encode()).hexdigest()
        checkpoint = self.checkpoint_dir / f"{self.history[:16]}.safetensors"
        optimiser = self._optimiser(schedule)
        done, average = checkpoints.restore(checkpoint, self.network, optimiser)
        if done:
            log.info("%s: %d of %d epochs restored from a checkpoint", name, done, schedule.epochs)
        first_averaged = max(schedule.epochs - schedule.averaged, 0)
        for epoch in range(done, schedule.epochs):
            title = f"{name}: epoch {epoch + 1} of {schedule.epochs}"
            mean_loss = self._epoch(title, schedule, epoch, train, loss, optimiser)
            if epoch >= first_averaged:
                count = epoch + 1 - first_averaged
                latest = {key: tensor.cpu() for key, tensor in trained_tensors(self.network).items()}
                average = {key: average.get(key, tensor).lerp(tensor, 1 / count) for key, tensor in latest.items()}
            checkpoints.save(checkpoint, self.network, optimiser, epoch + 1, average)
            self.network.eval()
            with torch.no_grad():
                log.info("%s, loss %.4f, validation %s %.3f", title, mean_loss, self.measure, validate())
        self.network.load_state_dict(average, strict=False)
        self.network.eval()

    def _optimiser(self, schedule: Schedule) -> torch.optim.Optimizer:
        """Make an optimiser in which each group of tensors has a `factor` for its learning rate."""
        by_factor: dict[int, list[Tensor]] = defaultdict(list)
        for key, tensor in self.network.named_parameters():
            if tensor.requires_grad:
                factor = 2 if self.doubled and key.startswith(self.doubled) else 1
                by_factor[factor].append(tensor)
        groups = [{"params": tensors, "factor": factor} for factor, tensors in by_factor.items()]
        return torch.optim.AdamW(groups, weight_decay=0.01 if schedule.annealed else 0)

    def _epoch(
        self,
        title: str,
        schedule: Schedule,
        epoch: int,
        train: Sequence[Example],
        loss: Loss,
        optimiser: torch.optim.Optimizer,
    ) -> float:
        """Train for one epoch, and return the mean loss."""
        rng = np.random.default_rng([self.seed, epoch, len(train)])
        torch.manual_seed(int(rng.integers(2**31)))
        device = next(self.network.parameters()).device
        self.network.train()
        batches = np.array_split(rng.permutation(len(train)), math.ceil(len(train) / schedule.batch))
        total, reported = 0.0, time.monotonic()
        for step, indices in enumerate(tracked(batches, title)):
            progress = (epoch + (step + 0.5) / len(batches)) / schedule.epochs
            for group in optimiser.param_groups:
                group["lr"] = group["factor"] * schedule.rate(progress)
            with mixed_precision(device):
                value = loss([train[index] for index in indices], rng)
            optimiser.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            optimiser.step()
            total += value.item()
            if time.monotonic() > reported + _PROGRESS_SECONDS:
                log.info("%s, batch %d of %d", title, step + 1, len(batches))
                reported = time.monotonic()
        return total / len(batches)
