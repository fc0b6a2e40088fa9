"""The rules that flag a whole slide or recording, against their plain definitions, and their calibration."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from scipy.special import expit, logit

from models.bundle.folders import find_bundle
from models.bundle.manifest import ConnectedArea, ConnectedMean, Label, SustainedEvent, SustainedMean
from models.evaluation import study_rules
from models.inference.frames import FrameScan, sustained_scores
from models.inference.tiles import Grid, TileScan, highest_mean, slide_score

LEVELS = [0.1, 0.5, 0.9]
GRIDS = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.sampled_from([*LEVELS, -1, np.nan]))
LABEL = Label(name="bleeding", code="1", meaning="Bleeding", threshold=0.6, borderline_threshold=0.4)
SLIDES = ConnectedMean(extent=3, finding=LABEL.name, levels=(0.7, 0.8))
RECORDINGS = SustainedMean(extent=6, finding=LABEL.name, levels=(0.7, 0.8))


def largest_area(chosen):
    return np.bincount(ndimage.label(chosen)[0][chosen]).max(initial=0)


@given(GRIDS)
def test_a_slide_reaches_a_threshold_exactly_if_a_connected_area_does(values):
    values[0, 0] = 0.1
    rule = ConnectedArea(extent=3)
    needed = min(rule.needed((values >= 0).sum()), largest_area(values >= 0))
    for threshold in LEVELS:
        assert (slide_score(values, rule, LABEL) >= threshold) == (largest_area(values >= threshold) >= needed)
    assert slide_score(values, None, LABEL) == np.nanmax(values)


@given(st.lists(st.sampled_from(LEVELS), min_size=1, max_size=40))
def test_a_frame_reaches_a_threshold_exactly_if_it_is_in_a_sustained_event(row):
    scores, rule = np.array(row), SustainedEvent(extent=4)
    sustained = sustained_scores(scores[:, None], rule, LABEL)[:, 0]
    for threshold in LEVELS:
        expected = np.zeros(len(row), bool)
        for start in range(max(len(row) - 5, 1)):
            window = scores[start : start + 6] >= threshold
            if window.sum() >= rule.needed(len(row)):
                expected[start : start + 6] |= window
        assert ((sustained >= threshold) == expected).all()


def test_a_small_study_needs_fewer():
    assert [ConnectedArea(extent=3).needed(read) for read in (1, 8, 9, 16, 17, 10_000)] == [1, 1, 2, 2, 3, 3]


@given(GRIDS, st.integers(1, 4))
def test_the_highest_mean_is_that_of_the_best_connected_fields(values, fields):
    values, means = values[:3, :4], []
    for cells in combinations(np.argwhere(values >= 0), fields):
        chosen = np.zeros(values.shape, bool)
        chosen[tuple(np.transpose(cells))] = True
        if largest_area(chosen) == fields:
            means.append(expit(logit(values[chosen]).mean()))
    assert highest_mean(values, fields) == (pytest.approx(max(means)) if means else None)


@pytest.mark.parametrize(("mean", "score"), [(0.35, 0.2), (0.7, 0.4), (0.75, 0.5), (0.8, 0.6)])
def test_a_rules_levels_fall_on_the_findings_thresholds(mean, score):
    assert slide_score(np.full((5, 5), mean), SLIDES, LABEL) == score
    assert sustained_scores(np.full((50, 1), mean), RECORDINGS, LABEL).max() == score


def test_one_sure_field_or_frame_does_not_outweigh_the_others():
    values = np.full(49, 0.05)
    values[24] = 1
    assert not LABEL.lists(slide_score(values.reshape(7, 7), SLIDES, LABEL))
    assert not LABEL.lists(sustained_scores(values[:, None], RECORDINGS, LABEL).max())


def test_small_studies_small_pieces_and_other_findings_go_by_their_own_scores():
    crumbs = np.where(np.indices((8, 8)).sum(axis=0) % 2, 0.65, np.nan)
    assert slide_score(np.full((4, 4), 0.65), SLIDES, LABEL) == slide_score(crumbs, SLIDES, LABEL) == 0.65
    assert sustained_scores(np.full((40, 1), 0.65), RECORDINGS, LABEL).max() == 0.65
    frames, other = np.full((50, 2), 0.65), LABEL.model_copy(update={"name": "polyp"})
    assert sustained_scores(frames, RECORDINGS, LABEL).max(axis=0).tolist() == [0.3714, 0.65]
    assert sustained_scores(frames, RECORDINGS, other).max(axis=0).tolist() == [0.65, 0.65]


@pytest.mark.parametrize(
    ("ill", "clear", "levels"),
    [
        (0.99, 0.5, (0.5001, 0.9087)),  # Halfway, by log odds.
        (0.7, 0.01, (0.4, 0.6)),  # Never under a frame's thresholds.
        (0.7, 0.9, (0.8502, 0.9002)),  # Over the recordings without bleeding, even if that misses bleeds.
    ],
)
def test_a_flag_begins_between_recordings_with_and_without_bleeding(monkeypatch, ill, clear, levels):
    monkeypatch.setattr(study_rules, "LONG_FRAMES", 100)
    assert study_rules.recording_rule(np.array([ill]), np.array([clear]), LABEL).levels == levels


class Rounding:
    """A classifier whose pixels are each field's or frame's true log odds. It stands in for the second reading."""

    disabled = ()

    def __init__(self, model, precision="bfloat16"):
        self.bundle, self.precision = find_bundle(model), precision
        self.manifest = self.bundle.manifest

    def at(self, precision):
        return Rounding(self.manifest.task, precision)

    def read_each(self, items):
        return ((key, None, SimpleNamespace(scores=(expit(odds),))) for key, odds in items)


@given(arrays(float, (4, 5), elements=st.floats(-2, 4)), arrays(float, (4, 5), elements=st.sampled_from([-1, 0, 1])))
@example(np.full((4, 5), 1.6), np.ones((4, 5)))
@example(np.full((4, 5), 1.9), np.ones((4, 5)))
@example(np.full((4, 5), 1.8), np.ones((4, 5)))
def test_rounding_changes_no_studys_flag_and_its_score_by_under_the_tolerance(odds, errors):
    odds, errors = np.tile(odds, (2, 2)), np.tile(errors, (2, 2))
    exact, colon, capsule = expit(odds), Rounding("colon"), Rounding("capsule")
    fields, frames = (expit(odds + 0.99 * one.manifest.logit_error * errors) for one in (colon, capsule))
    slide = TileScan(Grid(odds.shape, (1, 1)))
    slide.values, recording = fields, FrameScan(frames.reshape(-1, 1))
    slide.settle(colon, lambda top, left, *_: odds[top, left])
    recording.settle(capsule, lambda indices: odds.ravel()[sorted(indices)])
    for manifest, score, settled in (
        (colon.manifest, slide_score, slide.values),
        (
            capsule.manifest,
            lambda values, *rule: sustained_scores(values.reshape(-1, 1), *rule).max(),
            recording.scores,
        ),
    ):
        label = manifest.labels[0]
        got, expected = (score(values, manifest.study_rule, label) for values in (settled, exact))
        assert got == pytest.approx(expected, abs=0.0201)
        assert (label.flags(got), label.lists(got)) == (label.flags(expected), label.lists(expected))


def test_a_recording_that_is_too_short_for_the_mean_is_read_again_whole():
    odds = np.linspace(-2, 0, 12)
    recording = FrameScan(expit(odds + 0.3).reshape(-1, 1))
    recording.settle(Rounding("capsule"), lambda indices: odds[sorted(indices)])
    assert recording.scores[:, 0] == pytest.approx(expit(odds))
