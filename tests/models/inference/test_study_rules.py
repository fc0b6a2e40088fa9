"""The rules that flag a whole slide or recording, against their plain definitions, and their calibration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from models.bundle.manifest import ConnectedArea, Scale, SustainedEvent
from models.evaluation.study_rules import calibrated_rule
from models.inference.frames import sustained_scores
from models.inference.tiles import slide_score

LEVELS = [0.1, 0.5, 0.9]


def largest_area(chosen):
    return np.bincount(ndimage.label(chosen)[0][chosen]).max(initial=0)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.sampled_from([*LEVELS, -1, np.nan])))
def test_a_slide_reaches_a_threshold_exactly_if_a_connected_area_does(values):
    values[0, 0] = 0.1
    rule = ConnectedArea(extent=3)
    needed = min(rule.needed((values >= 0).sum()), largest_area(values >= 0))
    for threshold in LEVELS:
        assert (slide_score(values, rule) >= threshold) == (largest_area(values >= threshold) >= needed)
    assert slide_score(values, None) == np.nanmax(values)


@given(st.lists(st.sampled_from(LEVELS), min_size=1, max_size=40))
def test_a_frame_reaches_a_threshold_exactly_if_it_is_in_a_sustained_event(row):
    scores, rule = np.array(row), SustainedEvent(extent=4)
    sustained = sustained_scores(scores[:, None], rule)[:, 0]
    for threshold in LEVELS:
        expected = np.zeros(len(row), bool)
        for start in range(max(len(row) - 5, 1)):
            window = scores[start : start + 6] >= threshold
            if window.sum() >= rule.needed(len(row)):
                expected[start : start + 6] |= window
        assert ((sustained >= threshold) == expected).all()


def test_a_small_study_needs_fewer():
    assert [ConnectedArea(extent=3).needed(read) for read in (1, 8, 9, 16, 17, 10_000)] == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(("sensitivity", "fields", "frames"), [(1, 4, 6), (0.93, 3, 4), (0.8, 2, 3), (0.2, 2, 2)])
def test_a_less_sensitive_threshold_gets_a_smaller_extent(sensitivity, fields, frames):
    cases, others = (np.arange(100) < 100 * sensitivity).astype(float), np.zeros(100)
    scale = Scale(field_microns=270, assumed=False)
    assert calibrated_rule(ConnectedArea(extent=1), scale, cases, others, 0.5).extent == fields
    assert calibrated_rule(SustainedEvent(extent=1), None, cases, others, 0.5).extent == frames
