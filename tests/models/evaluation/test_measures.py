import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from models.bundle.manifest import NEVER, Aims, Label
from models.evaluation import metrics
from models.evaluation.metrics import aucs, estimates, mean_auc
from models.evaluation.thresholds import assessable, for_sensitivity, for_whole_films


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


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_a_weight_counts_as_that_many_copies_of_the_image(seed):
    truth, scores, _ = sample(seed, images=400)
    copies, flags = np.random.default_rng(seed).integers(0, 4, len(truth)), (scores >= 0.3).astype(float)
    weights, rows = np.repeat(copies[:, None], 3, axis=1).astype(float), np.repeat(np.arange(len(truth)), copies)
    by_scores = [(metric, scores) for metric in (aucs, mean_auc, metrics.average_precisions)]
    by_flags = (metrics.sensitivities, metrics.specificities, metrics.f1_scores, metrics.accuracies)
    for metric, values in (*by_scores, *((metric, flags) for metric in by_flags)):
        assert metric(truth, values, weights) == pytest.approx(metric(truth[rows], values[rows]))
    assessed, clear = np.ones(3, bool), ~truth.any(axis=1)
    copied = for_sensitivity(truth[rows], scores[rows], assessed, 0.777, 0.913)
    assert for_sensitivity(truth, scores, assessed, 0.777, 0.913, weights) == copied
    aims = Aims(flags_right=0)
    upper = np.array(for_whole_films(truth, scores, clear, assessed, aims, weights))[:, 0]
    assert aims.normal_flagged / 2 < (scores[rows][clear[rows]] >= upper).any(axis=1).mean() <= aims.normal_flagged


def test_a_finding_with_no_positive_has_no_auc_and_no_part_in_the_mean():
    data = sample(0, separation=(2, 2), prevalence=(0.2, 0))
    (mean,) = estimates(mean_auc, *data)
    assert estimates(aucs, *data) == [mean, None]
    assert mean.low < mean.value < mean.high


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    truth, scores, groups = sample(0)
    tripled = np.tile(truth, (3, 1)), np.tile(scores, (3, 1)), groups * 3
    assert estimates(aucs, *tripled) == estimates(aucs, truth, scores, groups)


def test_too_few_patients_give_a_figure_with_no_interval():
    truth, scores, groups = sample(0, separation=(2,), prevalence=(0.3,))
    (many,) = estimates(aucs, truth, scores, groups)
    one_slide, two_slides = ["a"] * 200, ["a", "b"] * 100
    one_has_every_case = np.where(truth[:, 0], "ill", groups).tolist()
    for few in (one_slide, two_slides, one_has_every_case):
        (auc,) = estimates(aucs, truth, scores, few)
        assert str(auc) == f"{many.value:.3f} (no interval)"
        assert assessable(truth, scores, ~truth[:, 0], few).tolist() == [True]


def test_a_figure_with_no_miss_has_no_interval_and_still_gets_a_threshold():
    truth, scores, groups = sample(0, images=60, separation=(9,), prevalence=(0.2,))
    for metric, values in ((aucs, scores), (metrics.sensitivities, 1.0 * truth)):
        assert list(map(str, estimates(metric, truth, values, groups))) == ["1.000 (no interval)"]
    assert assessable(truth, scores, ~truth[:, 0], groups).tolist() == [True]


def test_the_borderline_level_reaches_its_own_sensitivity_and_is_never_the_higher_one():
    truth, scores, _ = sample(0, separation=(2,), prevalence=(0.3,))
    ((upper, lower),) = for_sensitivity(truth, scores, [True], 0.6, 0.9)
    assert [(upper, None), (lower, None)] == [for_sensitivity(truth, scores, [True], aim)[0] for aim in (0.6, 0.9)]
    assert for_sensitivity(truth, scores, [True], 0.9, 0.6) == [(lower, None)]


def test_a_share_counts_every_flag_and_resamples_patients():
    right, flags = np.array([1, 0, 2, 0]), np.array([2, 0, 3, 1])
    assert metrics.share(right, flags, list("abcd")).value == 0.5
    assert metrics.share(0 * right, 0 * flags, list("abcd")) is None


def test_rare_and_chance_findings_are_not_assessed():
    truth, scores, groups = sample(1, separation=(2, 4, -0.2), prevalence=(0.2, 0.02, 0.2))
    normal = ~truth.any(axis=1)
    assessed = assessable(truth, scores, normal, groups)
    assert assessed.tolist() == [True, False, False]
    for levels in (
        for_sensitivity(truth, scores, assessed, 0.9),
        for_whole_films(truth, scores, normal, assessed, Aims()),
    ):
        assert levels[1:] == [(None, None)] * 2


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.floats(0.02, 0.2), st.floats(0.25, 0.5), st.floats(0.2, 0.5))
def test_the_two_levels_keep_to_the_aims_for_whole_films(seed, flagged, listed, right):
    truth, scores, _ = sample(seed, 800, (3, 2.5, 2, 2, 1.5, 0.3), (0.12,) * 6)
    scores, normal = (
        (scores + np.random.default_rng(seed).uniform(0, 0.01, scores.shape)).clip(0, 0.9999),
        ~truth.any(1),
    )
    aims = Aims(normal_flagged=flagged, normal_listed=listed, flags_right=right)
    upper, lower = np.transpose(for_whole_films(truth, scores.round(4), normal, np.ones(6, bool), aims))
    for thresholds, aim in ((upper, flagged), (lower, listed)):
        assert 0 < (scores.round(4) >= thresholds)[normal].any(axis=1).mean() <= aim + 0.003
    flags = scores.round(4) >= upper
    assert ((flags & truth).sum(axis=0) >= right * flags.sum(axis=0)).all()
    assert (lower <= upper).all()


def test_a_finding_that_cannot_be_flagged_precisely_is_only_ever_borderline():
    truth, scores, _ = sample(0, 2000, (3, 0.5), (0.2, 0.03))
    (good, _), (upper, lower) = for_whole_films(truth, scores, ~truth.any(axis=1), np.ones(2, bool), Aims())
    assert good < upper == NEVER
    label = Label(name="x", code="1", meaning="X", threshold=upper, borderline_threshold=lower)
    assert (label.flags(label.rounded(1.0)), label.lists(label.rounded(1.0))) == (False, True)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.9, 0.95, 1]))
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(seed, sensitivity):
    truth, scores, _ = sample(seed, separation=(2,), prevalence=(0.3,))
    ((threshold, _),) = for_sensitivity(truth, scores, [True], sensitivity)
    assert (scores[truth] > threshold).mean() < sensitivity <= (scores[truth] >= threshold).mean()


def test_cases_that_score_zero_never_give_a_threshold_that_flags_everything():
    truth, scores = np.array([[True]] * 4 + [[False]] * 4), np.array([[0.9], [0.8], [0], [0], [0], [0], [0], [0]])
    assert for_sensitivity(truth, scores, np.array([True]), 0.5, 0.9) == [(0.8, 0.0001)]
    assert for_sensitivity(truth, scores, np.array([True]), 0.9) == [(0.0001, None)]
