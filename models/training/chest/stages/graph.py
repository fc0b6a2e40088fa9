"""The label graph: a graph convolutional network (GCN) over Word2Vec vectors, with co-occurrence as its edges."""

import math
import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from gensim.models import Word2Vec
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv

from models.evaluation.metrics import Truth

_VECTOR_SIZE = 64
_NEIGHBOURS_SHARE = 0.2
"""The total weight of a node's neighbours. With more, rare findings become too like the common ones."""


def label_vectors(nodes: Sequence[str], truth: Truth, corpus: str | None, seed: int) -> Tensor:
    """Return a vector for each node, from Word2Vec on the images' label sets and on the lines of any `corpus`."""
    sentences = [[node] for node in nodes] + [list(compress(nodes, row)) for row in truth]
    text = (corpus or "").lower()
    for node in nodes:
        text = text.replace(node.replace("_", " "), node)
    sentences += [re.findall(r"\w+", line) for line in text.splitlines()]
    model = Word2Vec(sentences, vector_size=_VECTOR_SIZE, min_count=1, sg=1, sample=0, epochs=10, seed=seed, workers=1)
    vectors = torch.tensor(model.wv[list(nodes)])
    return functional.normalize(vectors - vectors.mean(dim=0), dim=1) * math.sqrt(_VECTOR_SIZE)


def adjacency(truth: Truth) -> NDArray[np.float64]:
    """Return the graph's adjacency matrix.

    Row i holds P(j given i) for each other node j, scaled so that the row sums to 1 with the node's own weight.
    """
    together = truth.T.astype(np.float64) @ truth
    conditional = together / np.maximum(together.diagonal(), 1)[:, None]
    np.fill_diagonal(conditional, 0)
    neighbours = _NEIGHBOURS_SHARE * conditional / np.maximum(conditional.sum(axis=1, keepdims=True), 1e-12)
    return np.asarray(neighbours + np.diag(1 - neighbours.sum(axis=1)))


class LabelGraph(nn.Module):
    """A two-layer GCN that computes the weights of the classifier's head. The paper calls them Z."""

    vectors: Tensor
    edges: Tensor
    weights: Tensor

    def __init__(self, vectors: Tensor, matrix: NDArray[np.float64], width: int) -> None:
        super().__init__()
        targets, sources = matrix.nonzero()
        self.register_buffer("vectors", vectors)
        self.register_buffer("edges", torch.tensor(np.stack([sources, targets])))
        self.register_buffer("weights", torch.tensor(matrix[targets, sources], dtype=torch.float32))
        self.first = GCNConv(vectors.shape[1], 2 * width, normalize=False)
        self.second = GCNConv(2 * width, width, normalize=False)

    def forward(self) -> Tensor:
        """Return Z: one row of `width` values for each node."""
        hidden = functional.leaky_relu(self.first(self.vectors, self.edges, self.weights), 0.2)
        rows: Tensor = self.second(hidden, self.edges, self.weights)
        return rows / math.sqrt(rows.shape[1])
