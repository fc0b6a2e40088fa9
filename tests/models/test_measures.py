import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from models.metrics import auc_estimates, aucs
from models.thresholds import choose_thresholds


def sample(seed, images=200, separation=(2, 2, 2), prevalence=(0.2, 0.2, 0.2)):
    rng = np.random.default_rng(seed)
    truth = rng.random((images, len(separation))) < prevalence
    scores = 1 / (1 + np.exp(2 - rng.normal(size=truth.shape) - truth * separation))
    return truth, scores.round(2), [str(index) for index in range(images)]


@given(st.integers(0, 10**6))
def test_auc_with_ties_is_scikit_learns(seed):
    truth, scores, _ = sample(seed)
    assert aucs(truth, scores) == pytest.approx(roc_auc_score(truth, scores, average=None))


def test_a_finding_with_no_positive_has_no_auc_and_no_part_in_the_mean():
    (first, second), mean = auc_estimates(*sample(0, separation=(2, 2), prevalence=(0.2, 0)))
    assert second is None
    assert first == mean
    assert first.low < first.value < first.high


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    truth, scores, groups = sample(0)
    assert auc_estimates(np.tile(truth, (3, 1)), np.tile(scores, (3, 1)), groups * 3) == auc_estimates(
        truth, scores, groups
    )


def test_rare_and_chance_findings_are_not_assessed():
    thresholds = choose_thresholds(*sample(1, separation=(2, 4, -0.2), prevalence=(0.2, 0.02, 0.2)))
    assert [threshold is not None for threshold in thresholds] == [True, False, False]


@settings(max_examples=4)
@given(st.integers(0, 10**6))
def test_an_image_with_no_finding_averages_at_most_one_flag(seed):
    truth, scores, groups = sample(seed, 400, (2,) * 14, (0.08,) * 14)
    flags = scores >= choose_thresholds(truth, scores, groups)
    assert 0.5 < flags[~truth.any(axis=1)].sum(axis=1).mean() <= 1
