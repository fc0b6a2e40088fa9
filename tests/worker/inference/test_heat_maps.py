"""Which results get heat maps and key images, and that a map points at what raised the score."""

import numpy as np
import pytest

from benchmarks.occlusion import score_drops
from tests.support.data import SOURCES, examples, fields
from tests.support.films import beside, film
from tests.support.recordings import frame, frames, recording
from tests.support.reports import items
from tests.support.slides import level
from worker.inference.readers import study


def test_a_flagged_film_gets_one_summary_picture_and_the_scores_that_it_gets_without(make_site):
    site, plain, image = make_site(worker={}), make_site(), film(IssuerOfPatientID="NORTH")
    for one in (site, plain):
        one.process(image, beside(image, ViewPosition="LL", IssuerOfPatientID="NORTH"))
    ((sheet,), (job,)) = site.delivered("OT"), site.jobs()
    assert (job["findings"], plain.delivered("OT")) == (plain.jobs()[0]["findings"], [])
    assert (sheet.PatientID, sheet.IssuerOfPatientID, sheet.StudyInstanceUID) == (
        image.PatientID,
        "NORTH",
        image.StudyInstanceUID,
    )
    assert sheet.SourceImageSequence[0].ReferencedSOPInstanceUID == image.SOPInstanceUID
    assert sheet.SeriesDescription.startswith("AI picture: mass")


def test_only_the_highest_images_of_a_study_keep_their_maps_but_every_flagged_frame_is_a_key_image(
    make_site, monkeypatch
):
    monkeypatch.setattr(study, "MAX_MAPPED", 2)
    site, pictures = make_site(worker={}), [*frames("bleeding")[:5], frames("non_bleeding")[0]]
    site.process(*(frame(picture, StudyInstanceUID="1.2.3") for picture in pictures))
    (result,), (keys,) = site.events("result"), site.delivered("KO")
    scores = {image["sop_instance_uid"]: image["scores"].get("bleeding", 0) for image in result["images"]}
    flagged = {uid for uid, score in scores.items() if score >= result["thresholds"]["bleeding"]}
    assert {
        item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in items(keys) if item.ValueType == "IMAGE"
    } == flagged
    mapped = [scores[one.SourceImageSequence[0].ReferencedSOPInstanceUID] for one in site.delivered("OT")]
    assert sorted(mapped) == sorted(scores.values())[-2:]
    assert 2 < len(flagged) < len(pictures)


def test_a_recording_has_its_events_as_key_images_and_on_one_sheet(make_site):
    site, black = make_site(worker={}), np.zeros((224, 224, 3), np.uint8)
    site.process(recording([black, frames("bleeding")[1], *[black] * 12, frames("bleeding")[1]]))
    (keys,), (sheet,) = site.delivered("KO"), site.delivered("OT")
    shown = [item.ReferencedSOPSequence[0].ReferencedFrameNumber for item in items(keys) if item.ValueType == "IMAGE"]
    assert sorted(shown) == sheet.SourceImageSequence[0].ReferencedFrameNumber == [2, 15]


def test_a_slide_gets_a_map_of_its_fields(make_site, readers):
    ranked = sorted(fields("adenocarcinoma")[:6], key=lambda one: readers("colon").read(one / np.float32(255)).scores)
    noise = np.random.default_rng(0).integers(0, 200, (224, 224, 3), np.uint8)
    site = make_site(worker={})
    site.process(*level(np.hstack([ranked[-1], np.full_like(noise, 255), noise, ranked[-1]]), 270 / 224))
    (sheet,) = site.delivered("OT")
    fields_shown = sheet.pixel_array[sheet.Rows // 2 - 125 :][:250, :1000].astype(int).reshape(250, 4, 250, 3)
    outlined = (np.abs(fields_shown - (0, 255, 255)).max(axis=3) < 60).sum(axis=(0, 2))
    _, glass, unread, _ = fields_shown[20:-20, :, 20:-20].mean(axis=(0, 2))
    assert (min(outlined[[0, 3]]) > 2 * max(outlined[[1, 2]]), glass.min() > 250, unread[2] - unread[0] > 80) == (
        True,
    ) * 3


@pytest.mark.parametrize(("model", "source"), SOURCES.items())
def test_hiding_the_hottest_region_lowers_a_score_more_than_hiding_another(readers, model, source):
    ill = [one for one in examples(model, f"{source}.zip", "val") if one.labels - {"no_finding"}]
    drops = np.concatenate(
        list(score_drops(readers(model).at("auto"), ill[:: len(ill) // (30 if model == "chest" else 10)]).values())
    )
    assert len(drops) >= 8
    assert drops[:, 0].mean() > max(drops[:, 1].mean(), 0)
