"""From scores to findings."""

from models.bundle.folders import find_bundle
from worker.inference.readers.image_result import findings


def test_a_score_at_a_threshold_reaches_it_and_a_flag_is_never_also_borderline():
    chest = find_bundle("chest").manifest
    label = chest.labels[0].model_copy(update={"threshold": 0.4, "borderline_threshold": 0.1})
    unassessed = label.model_copy(update={"threshold": None, "borderline_threshold": None})
    manifest = chest.model_copy(update={"labels": (label, label, label, label, unassessed)})
    found = findings(manifest, [0.0999, 0.1, 0.3999, 0.4, 0.9])
    assert [one.flagged for one in found] == [False, False, False, True, None]
    assert [one.borderline for one in found] == [False, True, True, False, False]


def test_verdicts_on_an_unknown_choice_of_studies_give_no_figure(reader):
    manifest, scores = reader.manifest, [0.5] * len(reader.manifest.labels)
    assert findings(manifest, scores)[0].sensitivity
    figures = [one.model_copy(update={"sampling": "unknown"}) for one in manifest.figures]
    first = findings(manifest.model_copy(update={"figures": figures}), scores)[0]
    assert (first.sensitivity, first.tested, first.performance) == (None, None, "sensitivity not measured")
