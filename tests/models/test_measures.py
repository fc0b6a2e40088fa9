import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from models import metrics
from models.metrics import aucs, estimates, mean_auc
from models.thresholds import choose_thresholds


def sample(seed, images=200, separation=(2, 2, 2), prevalence=(0.2, 0.2, 0.2)):
    rng = np.random.default_rng(seed)
    truth = rng.random((images, len(separation))) < prevalence
    scores = 1 / (1 + np.exp(2 - rng.normal(size=truth.shape) - truth * separation))
    return truth, scores.round(2), [str(index) for index in range(images)]


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_each_figure_with_ties_is_scikit_learns(seed):
    truth, scores, _ = sample(seed)
    flags = (scores >= 0.3).astype(float)
    for ours, theirs, values in (
        (aucs, reference.roc_auc_score, scores),
        (metrics.average_precisions, reference.average_precision_score, scores),
        (metrics.sensitivities, reference.recall_score, flags),
        (metrics.specificities, lambda *pair: reference.recall_score(*pair, pos_label=0), flags),
        (metrics.f1_scores, reference.f1_score, flags),
        (metrics.accuracies, reference.accuracy_score, flags),
    ):
        assert ours(truth, values) == pytest.approx(list(map(theirs, truth.T, values.T)))


def test_a_finding_with_no_positive_has_no_auc_and_no_part_in_the_mean():
    data = sample(0, separation=(2, 2), prevalence=(0.2, 0))
    (mean,) = estimates(mean_auc, *data)
    assert estimates(aucs, *data) == [mean, None]
    assert mean.low < mean.value < mean.high


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    truth, scores, groups = sample(0)
    tripled = np.tile(truth, (3, 1)), np.tile(scores, (3, 1)), groups * 3
    assert estimates(aucs, *tripled) == estimates(aucs, truth, scores, groups)


@pytest.mark.parametrize("sensitivity", [None, 0.9])
def test_rare_and_chance_findings_are_not_assessed(sensitivity):
    truth, scores, groups = sample(1, separation=(2, 4, -0.2), prevalence=(0.2, 0.02, 0.2))
    thresholds = choose_thresholds(truth, scores, ~truth.any(axis=1), groups, sensitivity)
    assert [threshold is not None for threshold in thresholds] == [True, False, False]


@settings(max_examples=4)
@given(st.integers(0, 10**6))
def test_few_normal_images_get_any_flag(seed):
    truth, scores, groups = sample(seed, 400, (2,) * 14, (0.08,) * 14)
    flags = scores >= choose_thresholds(truth, scores, ~truth.any(axis=1), groups)
    assert flags[~truth.any(axis=1)].any(axis=1).mean() <= 0.12 < flags.any(axis=1).mean()


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.9, 0.95, 1]))
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(seed, sensitivity):
    truth, scores, groups = sample(seed, separation=(2,), prevalence=(0.3,))
    (threshold,) = choose_thresholds(truth, scores, ~truth.any(axis=1), groups, sensitivity)
    assert (scores[truth] > threshold).mean() < sensitivity <= (scores[truth] >= threshold).mean()
