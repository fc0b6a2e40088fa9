"""How well a capsule bundle learns from 1 and 5 examples, beside the nearest mean of the same embedding.

python -m benchmarks.few_shot capsule.bleedgen ../shared/data

Each figure is a mean over draws of the examples, with the range that holds 95% of the draws.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from models.bundle import backbones, registry
from models.bundle.folders import find_bundle
from models.data.images import load_image
from models.data.sources import read_examples
from models.inference.runtime.networks import as_batch, load_network
from worker.cli.common import print_table

DRAWS, QUERIES = 400, 10


def embedded(network, how, task, source):
    """The feature maps of each test class that has enough images."""
    classes = defaultdict(list)
    for one in read_examples([source], registry.task(task).module("labels").VOCABULARY):
        if one.split == "test":
            classes[one.classes[0]].append(network.embedding(as_batch([load_image(one.file, True)], how))[-1])
    return {name: torch.cat(maps) for name, maps in classes.items() if len(maps) >= 5 + QUERIES}


def episode(network, classes, ways, shots, rng):
    chosen = [classes[name] for name in rng.choice(list(classes), ways, replace=False)]
    drawn = torch.stack([maps[rng.permutation(len(maps))[: shots + QUERIES]] for maps in chosen])
    means, queries = drawn[:, :shots].mean(dim=1), drawn[:, shots:].flatten(0, 1)
    relations = network.relation(queries, network.relation.support(means))
    cosines = functional.normalize(queries.mean((2, 3))) @ functional.normalize(means.mean((2, 3))).T
    truth = torch.arange(ways).repeat_interleave(QUERIES)
    return [(scores.argmax(dim=1) == truth).float().mean().item() for scores in (relations, cosines)]


def enrolled(network, classes, nearest, shots, rng):
    """As `wetread models enroll` would flag them: the share of the other polyp frames, and of all else."""
    order = rng.permutation(len(classes["polyp"]))
    support = network.relation.support(classes["polyp"][order[:shots]]).mean(dim=0, keepdim=True)
    flagged = {name: network.relation(maps, support)[:, 0] >= nearest[name] for name, maps in classes.items()}
    polyps = flagged.pop("polyp")[order[shots:]]
    return [polyps.float().mean().item(), torch.cat(list(flagged.values())).float().mean().item()]


def summary(draws):
    return [
        "{:.2f} ({:.2f} to {:.2f})".format(np.mean(one), *np.percentile(one, [2.5, 97.5]))
        for one in zip(*draws, strict=True)
    ]


@torch.no_grad()
def main(model, data):
    bundle, rng = find_bundle(model), np.random.default_rng(0)
    network = load_network(bundle, backbones.verified(bundle.manifest.backbone)).network
    frames = embedded(network, bundle.manifest.preprocessing, "capsule", Path(data) / "capsule.zip")
    tissues = embedded(network, bundle.manifest.preprocessing, "colon", Path(data) / "kather-samples.zip")
    tissues = {name: maps for name, maps in tissues.items() if name[0].isdigit()}  # Of 2016: 2018 repeats its classes.
    rows = [
        (name, ways, shots, *summary(episode(network, classes, ways, shots, rng) for _ in range(DRAWS)))
        for name, classes, ways in ((", ".join(frames), frames, 3), (", ".join(tissues), tissues, 4))
        for shots in (1, 5)
    ]
    print_table(("classes", "ways", "shots", "relation module", "nearest mean"), rows)
    nearest = {name: network.relation(maps, network.supports).amax(dim=1) for name, maps in frames.items()}
    rows = [(n, *summary(enrolled(network, frames, nearest, n, rng) for _ in range(DRAWS // 8))) for n in (1, 5)]
    print_table(("polyp examples enrolled", "polyp frames flagged", "other frames flagged"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
