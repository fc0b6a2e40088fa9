import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.inference.frames import BRIGHT, DARK, GAP, UNLIKE, FrameScan, unusable
from tests.support.data import examples, pixels
from tests.support.recordings import frames

NOISE = np.random.default_rng(0).integers(0, 6, (224, 224, 3), np.uint8)


@given(st.dictionaries(st.integers(0, 99), st.sampled_from([0.5, 0.7, 0.9, np.nan]), max_size=30))
def test_events_hold_each_flagged_frame_once_and_lie_apart(marked):
    scores = np.full((100, 1), 0.49)
    scores[list(marked), 0] = list(marked.values())
    flagged, runs = np.flatnonzero(scores >= 0.5), FrameScan(scores).runs(0, 0.5)
    assert [run.weight for run in runs] == sorted((run.weight for run in runs), reverse=True)
    assert sum(run.frames for run in runs) == len(flagged)
    for run in runs:
        inside = flagged[(run.first <= flagged) & (flagged <= run.last)]
        assert (inside[0], inside[-1], len(inside)) == (run.first, run.last, run.frames)
        assert np.diff(inside).max(initial=0) <= GAP + 1
        assert run.score == scores[run.peak, 0] == scores[inside].max()
        assert not any(0 < other.first - run.last <= GAP + 1 for other in runs)


@pytest.mark.parametrize(
    ("picture", "cause"), [(NOISE, DARK), (255 - NOISE, BRIGHT), (NOISE + np.uint8([22, 0, 0]), None)]
)
def test_unusable_frames(picture, cause):
    assert unusable(picture) == cause


def test_dark_and_blood_filled_frames_are_read_and_flagged(readers):
    reader = readers("capsule")
    bleeding = [pixels(one) for one in examples("capsule", "capsule.zip", "val") if "bleeding" in one.labels]
    darkest = sorted(bleeding, key=lambda picture: picture[..., 1].mean())[:20]
    window = darkest[0].any(axis=2, keepdims=True)
    filled = [(NOISE + np.uint8(colour)) * window for colour in [(25, 2, 2), (60, 5, 8), (130, 10, 10)]]
    pictures = [*darkest, *(picture // 2 for picture in darkest), *filled]
    screening = FrameScan.run(reader, len(pictures), pictures)
    assert not screening.skipped
    assert (screening.scores[-3:] >= reader.bundle.manifest.labels[0].threshold).all()


def test_frames_that_are_skipped_are_counted_and_have_no_score(readers):
    noise = np.random.default_rng(0).integers(0, 255, (224, 224, 3), np.uint8)
    screening = FrameScan.run(readers("capsule"), 5, [NOISE, frames("bleeding")[0], None, noise, NOISE])
    assert screening.skipped == {DARK: 2, "damaged": 1, UNLIKE: 1}
    assert np.isfinite(screening.scores[:, 0]).tolist() == [False, True, False, False, False]
