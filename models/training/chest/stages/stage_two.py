"""Stage 2: with the branches frozen, train the label graph and the fusion layer, and fold the graph into the head."""

import logging
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.evaluation.metrics import Truth
from models.tasks.chest.labels import NODES
from models.tasks.chest.network import ChestNetwork
from models.training.chest.stages.features import Features
from models.training.chest.stages.graph import LabelGraph, adjacency, label_vectors
from models.training.loop import Schedule

log = logging.getLogger(__name__)


def fit_graph(
    network: ChestNetwork,
    train: Features,
    val: Features,
    all_truth: Truth,
    corpus: str | None,
    schedule: Schedule,
    seed: int,
) -> None:
    """Run stage 2. The network keeps the best epoch's fusion layer, and that epoch's graph output as its head."""
    torch.manual_seed(seed)
    vectors = label_vectors(NODES, all_truth, corpus, seed)
    graph = LabelGraph(vectors, adjacency(all_truth), network.head.in_features).to(train.branches.device)
    _imitate(graph, network.head.weight.detach())
    optimiser = torch.optim.Adam([*graph.parameters(), *network.fusion.parameters(), network.head.bias])
    targets = torch.tensor(train.truth).to(train.branches)
    layers = nn.ModuleList([network.fusion, network.head])
    epochs = []
    for epoch in range(schedule.epochs):
        optimiser.param_groups[0]["lr"] = schedule.rate((epoch + 0.5) / schedule.epochs)
        for rows in torch.randperm(len(targets)).split(schedule.batch):
            logits = network.classify(functional.dropout(train.branches[rows], 0.3), graph())
            loss = functional.binary_cross_entropy_with_logits(logits, targets[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        with torch.no_grad():
            network.head.weight.copy_(graph())
        epochs.append((val.mean_auc(network), deepcopy(layers.state_dict())))
    auc, state = max(epochs, key=lambda epoch: epoch[0])
    layers.load_state_dict(state)
    log.info("stage 2: validation mean AUC %.3f", auc)


def _imitate(graph: LabelGraph, head: Tensor) -> None:
    """Train the graph to reproduce stage 1's head, as its starting point.

    That head has learned from all films. From a random start, the graph would learn only from the sharp ones.
    """
    optimiser = torch.optim.Adam(graph.parameters(), lr=1e-3)
    for _ in range(300):
        optimiser.zero_grad()
        functional.mse_loss(graph(), head).backward()
        optimiser.step()
