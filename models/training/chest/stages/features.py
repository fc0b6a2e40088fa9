"""Films reduced to the outputs of the two branches, with their labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.evaluation.metrics import Truth, mean_auc
from models.tasks.chest.labels import FINDINGS
from models.tasks.chest.network import ChestNetwork


@dataclass(frozen=True)
class Features:
    branches: Tensor
    truth: Truth
    """Films x nodes."""

    @torch.no_grad()
    def mean_auc(self, network: ChestNetwork) -> float:
        logits = network.classify(self.branches).cpu().numpy()
        return float(mean_auc(self.truth[:, : len(FINDINGS)], logits[:, : len(FINDINGS)])[0])
