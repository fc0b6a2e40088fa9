"""An epoch of `wetread train skin` with its validation and its checkpoint, beside the network's passes alone."""

import subprocess
import time

import torch

from benchmarks.speed.features.gaps import Gap, timed
from benchmarks.speed.features.models.subsets import write_subset
from models.bundle import backbones
from models.bundle.folders import find_bundle
from models.nn.precision import mixed_precision
from models.tasks.skin import serving
from models.tasks.skin.options import PRESETS
from tests.support.commands import WETREAD
from tests.support.data import examples

_OPTIONS, _VALIDATION = PRESETS["shipped"], 32


def second_epoch(data, out):
    """The seconds between the log's lines for the first two epochs. The training is then stopped."""
    training = subprocess.Popen([WETREAD, "train", "skin", data, "--out", out], stderr=subprocess.PIPE, text=True)
    with training:
        ends = (time.monotonic() for line in training.stderr if ", loss " in line)
        first, second = next(ends), next(ends)
        training.terminate()
    return second - first


def passes(network, images):
    """Forward and backward for so many images, and forward for those of the validation."""
    batch = torch.zeros(_OPTIONS.batch, 3, _OPTIONS.side, _OPTIONS.side)
    for _ in range(images // len(batch)):
        with mixed_precision(batch.device):
            loss = network.train().outputs(batch).sum()
        loss.backward()
    with torch.no_grad(), mixed_precision(batch.device):
        for _ in range(_VALIDATION // len(batch)):
            network.eval().outputs(batch)


def main(folder):
    """Yield the gaps."""
    design = find_bundle("skin").manifest
    network = serving.build(design, backbones.verified(design.backbone)).network
    passes(network, _OPTIONS.batch)
    train, val, test = (examples("skin", "isic2016.zip", split) for split in ("train", "val", "test"))
    for count in (32, 96):
        data = write_subset(folder / str(count), [*train[:count], *val[:_VALIDATION], *test[:_VALIDATION]])
        seconds = second_epoch(data, folder / f"bundle{count}")
        yield Gap(f"A training epoch, {count} images", seconds, "the network's passes", timed(passes, network, count))
