"""Reading a recording frame by frame, in memory that holds a few batches of them."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeGuard, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from models import progress
from models.bundle.manifest import ConnectedMean, Label, Manifest, StudyRule, SustainedEvent, SustainedMean, reaches
from models.bundle.registry import NARROW_TOLERANCE
from models.inference.classifier import Classifier, Prediction
from models.inference.pictures.preprocessing import Picture, Pixels

DAMAGED, DARK, BRIGHT, UNLIKE = "damaged", "too dark", "too bright", "unlike the training frames"
"""The reasons for which a frame is skipped."""
GAP = 10
"""Flagged frames with no more than so many between them are one event."""
_SUREST = 0.999
"""In a mean, no score counts as nearer to 0 or 1 than this. Otherwise one alone could outweigh all the others."""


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


def log_odds(scores: Any) -> Any:
    """Scores as log odds, for averaging."""
    limited = np.clip(scores, 1 - _SUREST, _SUREST)
    return np.log(limited / (1 - limited))


def from_log_odds(odds: Any) -> Any:
    """Log odds as scores."""
    return 1 / (1 + np.exp(-odds))


def lowest_deciding(highest: float, rule: ConnectedMean | SustainedMean, label: Label, error: float) -> float:
    """The lowest mean whose fields or frames must be read again in float32, or infinity. Means are log odds here.

    A rule's rescaling magnifies rounding. If an `error` in the `highest` mean could move the study's score too far or
    across a threshold, every mean that might really be the highest is in doubt.
    """
    low, score, high = rule.rescaled(from_log_odds(highest + np.array([-error, 0, error])), label)
    tipped = (label.flags(low), label.lists(low)) != (label.flags(high), label.lists(high))
    return highest - 2 * error if tipped or max(score - low, high - score) > NARROW_TOLERANCE else np.inf


def window_means(scores: NDArray[np.float64], window: int) -> NDArray[np.float64]:
    """The mean, by log odds, of each run of so many frames. The frames are the last axis."""
    return np.asarray(from_log_odds(sliding_window_view(log_odds(scores), window, axis=-1).mean(axis=-1)))


def sustained_scores(scores: NDArray[np.float64], rule: StudyRule | None, first: Label) -> NDArray[np.float64]:
    """Each frame's score, lowered to what the frames around it sustain. A recording has the highest of these.

    `scores` is frames x labels, and holds only the frames that were read. `first` is the first of the labels.
    A frame keeps a score only if one window around it reaches that score too, by its mean or in enough of its frames.
    So a single odd frame flags nothing.
    """
    if isinstance(rule, SustainedMean):
        sustained = sustained_scores(scores, rule.counted, first)
        if _goes_by_mean(rule, first, len(scores)):
            of_windows = rule.rescaled(window_means(scores[:, 0], rule.extent), first)
            sustained[:, :1] = _lowered(scores[:, :1], of_windows[:, None])
        return sustained
    if not isinstance(rule, SustainedEvent):
        return scores
    window = min(rule.window, len(scores))
    needed = min(rule.needed(len(scores)), window)
    return _lowered(scores, np.sort(sliding_window_view(scores, window, axis=0), axis=-1)[..., -needed])


def _goes_by_mean(rule: StudyRule | None, first: Label, frames: int) -> TypeGuard[SustainedMean]:
    """Whether the first finding of a recording of so many read frames is scored by the mean of a window."""
    return isinstance(rule, SustainedMean) and first.name == rule.finding and rule.needed(frames) == rule.extent


def _may_screen(manifest: Manifest) -> bool:
    """Whether the unflagged frames of a long recording count only through a mean, which `FrameScan.settle` checks.

    That holds if the rule lowers every mean. Otherwise a frame's own score can become the recording's.
    """
    rule, first = manifest.study_rule, manifest.labels[0]
    if not isinstance(rule, SustainedMean) or first.name != rule.finding:
        return False
    return bool((rule.rescaled(rule.levels, first) <= rule.levels).all())


def _lowered(scores: NDArray[np.float64], of_windows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each frame's score, or the highest score of a window that holds the frame if that is lower."""
    window = len(scores) - len(of_windows) + 1
    padded = np.pad(of_windows, ((window - 1, window - 1), (0, 0)))
    best_around = sliding_window_view(padded, window, axis=0).max(axis=-1)
    return np.asarray(np.minimum(scores, best_around))


@dataclass
class FrameScan:
    """The scores of every frame of a recording."""

    scores: NDArray[np.float64]
    """Frames x labels, with NaN for a frame that was not read."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of frames that were not read, for each reason."""
    familiar: int = 0
    """The number of frames that passed the suitability check."""
    input_sha256: str = ""
    """The digest of all that the network was given."""

    @classmethod
    def run(cls, classifier: Classifier, count: int, frames: Iterable[Pixels | None]) -> "FrameScan":
        """Read each usable frame. None stands for a damaged one."""
        manifest, digest = classifier.manifest, hashlib.sha256()
        scan = cls(np.full((count, len(manifest.labels)), np.nan))
        # Bleeding is the bundle's first finding. If it is disabled, another finding takes its place in `manifest`.
        bleeding = cast(Manifest, classifier.bundle.manifest).labels[0]
        blood = None if bleeding.name in classifier.disabled else bleeding.threshold
        shown = progress.tracked(frames, "Reading frames", count)
        for index, picture, prediction in classifier.read_each(scan._usable(shown), _may_screen(manifest)):
            digest.update(f"{index} {prediction.input_sha256}".encode())
            scan.familiar += prediction.refusal is None
            if prediction.refusal and not _may_be_blood(picture, prediction, blood):
                scan.skipped[UNLIKE] += 1
            else:
                scan.scores[index] = prediction.scores
        scan.input_sha256 = digest.hexdigest()
        return scan

    def settle(self, classifier: Classifier, frames_at: Callable[[set[int]], Iterable[Pixels | None]]) -> None:
        """If rounding could change the recording's score, read the frames that decide it again in float32.

        `frames_at` yields the frames with the given indices, in their order.
        """
        manifest, read = classifier.manifest, np.flatnonzero(np.isfinite(self.scores[:, 0]))
        rule, label = manifest.study_rule, manifest.labels[0]
        if classifier.precision == "float32":
            return
        if _goes_by_mean(rule, label, len(read)):
            means = log_odds(window_means(self.scores[read, 0], rule.extent))
            starts = np.flatnonzero(means >= lowest_deciding(means.max(), rule, label, manifest.logit_error))
            indices = np.unique(read[starts[:, None] + np.arange(rule.extent)]).tolist()
        else:  # A recording that is too short for its rule's mean has the score of one of its frames.
            indices = read.tolist() if _may_screen(manifest) else []
        if indices:
            frames = zip(indices, frames_at(set(indices)), strict=False)
            whole = ((index, frame) for index, frame in frames if frame is not None)
            for index, _, prediction in classifier.at("float32").read_each(whole):
                self.scores[index] = prediction.scores

    @property
    def read(self) -> int:
        """The number of frames that were read."""
        return len(self.read_scores)

    @property
    def read_scores(self) -> NDArray[np.float64]:
        """The rows of `scores` for the frames that were read."""
        return self.scores[np.isfinite(self.scores[:, 0])]

    def runs(self, column: int, threshold: float) -> list[Run]:
        """The runs of frames that reach the threshold for one label, the one with most weight first."""
        scores = self.scores[:, column]
        flagged = np.flatnonzero(reaches(scores, threshold))
        if not len(flagged):
            return []
        after_gaps = np.flatnonzero(np.diff(flagged) > GAP + 1) + 1
        runs = []
        for near in np.split(flagged, after_gaps):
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
    """Why a frame shows nothing, or None.

    Darkness is judged by the brightest channel: blood is nearly black by any measure of luminance.
    """
    pixels = _window(frame)
    if (pixels.max(axis=1) > 12).mean() < 0.05:
        return DARK
    return BRIGHT if (pixels.min(axis=1) > 235).mean() > 0.9 else None


def _may_be_blood(picture: Picture, prediction: Prediction, threshold: float | None) -> bool:
    """Whether a frame is red and flagged, and so counts though it fails the suitability check.

    A frame full of blood may show nothing else.
    """
    red, green, _ = _window(picture).mean(axis=0)
    return reaches(prediction.scores[0], threshold) and bool(red > 2 * green)


def _window(frame: Pixels | Picture) -> NDArray[np.number]:
    """Pixels x RGB, sampled from the square that any capsule's round window holds."""
    rows, columns = (np.linspace(0.17 * length, 0.83 * length, 32).astype(int) for length in frame.shape[:2])
    return np.reshape(frame[np.ix_(rows, columns)], (-1, 3))
