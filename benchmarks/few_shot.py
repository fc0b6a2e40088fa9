"""How well a capsule bundle learns from 1 and 5 examples, beside the nearest mean of the same embedding.

python -m benchmarks.few_shot capsule capsule kather2016

The images are of the test splits. Each figure is a mean over draws of the examples. In brackets is the 95% interval
of the mean difference between the two methods, or the range that holds 95% of the draws.
"""

import sys
from collections import defaultdict

import numpy as np
import torch

from benchmarks.shipped import examples_of
from models.bundle import backbones
from models.bundle.folders import find_bundle
from models.data.images import load_image
from models.inference.runtime.networks import as_batch, load_network
from models.training.capsule.few_shot import accuracies
from worker.cli.common import print_table

DRAWS = 100


def embedded(network, how, examples):
    """The feature maps of each class."""
    classes = defaultdict(list)
    for example in examples:
        classes[example.classes[0]].append(network.maps(as_batch([load_image(example.file, True)], how)))
    return {name: torch.cat(maps) for name, maps in classes.items()}


def compared(network, classes, shots):
    """The accuracy of the relation module and of the nearest mean, and their difference."""
    relation, mean = accuracies(network, list(classes.values()), shots).T
    gain = relation - mean
    error = 1.96 * gain.std() / np.sqrt(len(gain))
    interval = f"{gain.mean() - error:+.3f} to {gain.mean() + error:+.3f}"
    return f"{relation.mean():.3f}", f"{mean.mean():.3f}", f"{gain.mean():+.3f} ({interval})"


def enrolled(network, frames, shots, rng):
    """As `wetread models enroll` would flag them: the share of the other polyp frames, and of all other frames."""
    polyps = frames["polyp"][rng.permutation(len(frames["polyp"]))]
    support = network.single_supports(polyps[:shots]).mean(dim=0, keepdim=True)
    others = torch.cat([maps for name, maps in frames.items() if name != "polyp"])
    logits = (
        network.against_trained(maps, support, network.relate(maps, network.supports))
        for maps in (polyps[shots:], others)
    )
    return [(one >= 0).float().mean().item() for one in logits]


def summary(draws):
    ranges = ((np.mean(column), *np.percentile(column, [2.5, 97.5])) for column in np.transpose(draws))
    return [f"{mean:.2f} ({low:.2f} to {high:.2f})" for mean, low, high in ranges]


@torch.no_grad()
def main(model, capsule, tiles):
    bundle, rng = find_bundle(model), np.random.default_rng(0)
    manifest = bundle.manifest
    network = load_network(bundle, backbones.verified(manifest.backbone)).network
    held_out = manifest.training.recipe["held_out"].split(",")
    unseen = [example for example in examples_of("colon", tiles, "test") if example.classes[0] in held_out]
    tissues = embedded(network, manifest.preprocessing, unseen)
    frames = embedded(network, manifest.preprocessing, examples_of("capsule", capsule, "test"))
    rows = [
        (", ".join(classes), shots, *compared(network, classes, shots))
        for classes in (tissues, frames)
        for shots in (1, 5)
    ]
    print_table(("classes", "examples", "relation module", "nearest mean", "difference"), rows)
    rows = [(shots, *summary([enrolled(network, frames, shots, rng) for _ in range(DRAWS)])) for shots in (1, 5)]
    print_table(("polyp examples enrolled", "polyp frames flagged", "other frames flagged"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
