"""The branches' features for a set of films. Stage 2 and validation work on these."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.evaluation.metrics import Truth, mean_auc
from models.tasks.chest.labels import FINDINGS
from models.tasks.chest.network import ChestNetwork


@dataclass(frozen=True)
class Features:
    """The branches' outputs for some films, and the films' labels."""

    branches: Tensor
    truth: Truth
    """The labels, as films x nodes."""

    @torch.no_grad()
    def mean_auc(self, network: ChestNetwork) -> float:
        """Return the mean AUC over the findings, with the network's present fusion layer and head."""
        logits = network.classify(self.branches).cpu().numpy()
        return float(mean_auc(self.truth[:, : len(FINDINGS)], logits[:, : len(FINDINGS)])[0])
