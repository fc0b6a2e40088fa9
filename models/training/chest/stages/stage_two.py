"""Stage 2: with the branches frozen, train the label graph and the fusion layer, then fold the graph away."""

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
    """Leaves the network with the best epoch's fusion layer, and with that epoch's Z as its head."""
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
    """Start Z at stage 1's head, which has seen all films. From a random start, the sharp ones alone teach it less."""
    optimiser = torch.optim.Adam(graph.parameters(), lr=1e-3)
    for _ in range(300):
        optimiser.zero_grad()
        functional.mse_loss(graph(), head).backward()
        optimiser.step()
