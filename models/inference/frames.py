"""Reading a recording frame by frame, in memory that holds a few batches of them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from models.bundle.manifest import reaches
from models.inference.classifier import Classifier, Prediction
from models.inference.pictures.preprocessing import Picture, Pixels

DAMAGED, DARK, BRIGHT, UNLIKE = "damaged", "too dark", "too bright", "unlike the training frames"
GAP = 10
"""Flagged frames with no more than so many between them are one event."""


@dataclass(frozen=True)
class Run:
    """Flagged frames that are near each other. Frames count from 0."""

    first: int
    last: int
    peak: int
    frames: int
    score: float
    weight: float
    """The sum of the flagged frames' scores."""


@dataclass
class FrameScan:
    scores: NDArray[np.float64]
    """Frames x labels, with NaN for a frame that was not read."""
    skipped: Counter[str] = field(default_factory=Counter)
    familiar: int = 0
    """The frames that passed the suitability check."""
    input_sha256: str = ""

    @classmethod
    def run(cls, reader: Classifier, count: int, frames: Iterable[Pixels | None]) -> "FrameScan":
        manifest, digest = reader.manifest, hashlib.sha256()
        screening = cls(np.full((count, len(manifest.labels)), np.nan))
        for index, picture, verdict in reader.read_each(screening._usable(frames)):
            digest.update(f"{index} {verdict.input_sha256}".encode())
            screening.familiar += verdict.refusal is None
            if verdict.refusal and not _may_be_blood(picture, verdict, manifest.labels[0].threshold):
                screening.skipped[UNLIKE] += 1
            else:
                screening.scores[index] = verdict.scores
        screening.input_sha256 = digest.hexdigest()
        return screening

    @property
    def read(self) -> int:
        return int(np.isfinite(self.scores[:, 0]).sum())

    def runs(self, column: int, threshold: float) -> list[Run]:
        """The weightiest first."""
        scores = self.scores[:, column]
        flagged = np.flatnonzero(reaches(scores, threshold))
        runs = []
        for near in filter(len, np.split(flagged, np.flatnonzero(np.diff(flagged) > GAP + 1) + 1)):
            peak = int(near[scores[near].argmax()])
            runs.append(Run(int(near[0]), int(near[-1]), peak, len(near), float(scores[peak]), scores[near].sum()))
        return sorted(runs, key=lambda run: -run.weight)

    def _usable(self, frames: Iterable[Pixels | None]) -> Iterator[tuple[int, Pixels]]:
        for index, frame in enumerate(frames):
            if frame is None:
                self.skipped[DAMAGED] += 1
            elif cause := unusable(frame):
                self.skipped[cause] += 1
            else:
                yield index, frame


def unusable(frame: Pixels) -> str | None:
    """Darkness is judged by the brightest channel: blood is nearly black by any measure of luminance."""
    pixels = _window(frame)
    if (pixels.max(axis=1) > 12).mean() < 0.05:
        return DARK
    return BRIGHT if (pixels.min(axis=1) > 235).mean() > 0.9 else None


def _may_be_blood(picture: Picture, verdict: Prediction, threshold: float | None) -> bool:
    """A frame full of blood may show nothing else, and so fail the check. If it is red and flagged, it counts."""
    red, green, _ = _window(picture).mean(axis=0)
    return reaches(verdict.scores[0], threshold) and bool(red > 2 * green)


def _window(frame: Pixels | Picture) -> NDArray[np.number]:
    """Pixels x RGB, sampled from the square that any capsule's round window holds."""
    rows, columns = (np.linspace(0.17 * length, 0.83 * length, 32).astype(int) for length in frame.shape[:2])
    return np.reshape(frame[np.ix_(rows, columns)], (-1, 3))
