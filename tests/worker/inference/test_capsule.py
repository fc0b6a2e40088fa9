"""Capsule studies, from arrival to the SRs."""

import re

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from models.bundle.folders import open_bundle
from tests.support.commands import json_lines, wetread
from tests.support.data import fields
from tests.support.films import saved
from tests.support.recordings import filmed, frame, frames, jpeg, jpeg_recording, recording, video
from tests.support.reports import assert_valid, groups_of, items, text_of

BLACK = np.zeros((224, 224, 3), np.uint8)


@pytest.fixture(scope="module")
def clear_cut(readers):
    """The frame that the model is surest bleeds, and the one that it is surest does not."""

    def score(picture):
        verdict = readers("capsule").read(picture / np.float32(255))
        return 0.5 if verdict.refusal else verdict.scores[0]

    return max(frames("bleeding"), key=score), min(frames("non_bleeding"), key=score)


@pytest.fixture
def study(clear_cut):
    """Frame 3 bleeds, and so do frames 21 to 26, but for a black one among them."""
    blood, clear = clear_cut
    return [clear] * 2 + [blood] + [clear] * 17 + [blood] * 2 + [BLACK] + [blood] * 3 + [clear] * 4


def valid_reports(site):
    for path in (site.folder.root / "results").iterdir():
        assert_valid(path)
    return sorted(site.delivered(), key=lambda document: document.SeriesNumber)


def test_events_are_ranked_with_their_frames_and_times(make_site, study):
    site = make_site()
    site.process(recording(study, FrameTime=200_000))
    text, coded = valid_reports(site)
    said = text_of(text)
    assert text.SeriesDescription == "AI: bleeding (unverified)"
    assert "29 of its 30 frames were read" in said
    assert "Frames NOT READ: 1 too dark." in said
    assert "6 flagged frames in 2 events. The strongest is at frames 21 to 26 (1:06:40 to 1:23:20)." in said
    assert "event 2 of 2: frame 3 (0:06:40), 1 flagged" in said
    assert all("Performance on whole studies is unmeasured" in text_of(document) for document in (text, coded))
    assert [group[1] for group in groups_of(coded)] == ["bleeding", "bleeding event 1", "bleeding event 2"]
    images = [item.ReferencedSOPSequence[0] for item in items(coded) if item.ValueType == "IMAGE"]
    # Each group has the image of its coordinates, and then its source.
    assert [image.get("ReferencedFrameNumber") for image in images] == [21, None, 21, 21, 3, 3]
    assert site.problems() == []


def test_a_video_gives_the_events_of_its_frames(study, tmp_path):
    stream = filmed(study, tmp_path / "a.mp4", "-c:v", "libx264", "-crf", "14")
    (result,) = json_lines(wetread("read", saved(video(stream, uid.MPEG4HP41, 30), tmp_path), "--json"))
    (track,) = result["images"][0]["recording"]["tracks"]
    places = [(event["first_frame"], event["last_frame"], event["seconds"]) for event in track["events"]]
    assert (result["model"], places) == ("capsule", [(21, 26, None), (3, 3, None)])


def test_events_are_capped_and_the_rest_counted(make_site, clear_cut):
    site = make_site()
    site.process(jpeg_recording([jpeg(clear_cut[0]), *[jpeg(BLACK)] * 11] * 23))
    said = text_of(site.delivered()[0])
    assert len(re.findall(r"event \d+ of 23", said)) == 4
    assert len(re.search(r"weaker events: at frames (.*)\.", said)[1].split(", ")) == 16
    assert "NOT LISTED, 3 weaker events" in said


def test_a_damaged_frame_makes_the_result_partial(make_site, clear_cut):
    site, whole = make_site(), jpeg(clear_cut[1])
    site.process(jpeg_recording([whole, whole[:900], whole]))
    text, _ = valid_reports(site)
    assert (text.CompletionFlag, text.SeriesDescription) == (
        "PARTIAL",
        "AI capsule: none flagged, incomplete (unverified)",
    )
    assert "Frames NOT READ: 1 damaged." in text_of(text)


def test_what_holds_nothing_to_read_is_never_called_clear(make_site, clear_cut):
    site = make_site()
    tissue = [field[:224, :224] for field in fields("normal")[:3]]
    site.process(recording([BLACK] * 3), recording([*tissue, clear_cut[1]]), jpeg_recording([b"junk"] * 2))
    assert {(job["status"], job["reason"]) for job in site.jobs()} == {
        ("declined", "all its 3 frames are too dark or too bright"),
        ("declined", "only 1 of its 4 frames look like a frame of capsule endoscopy"),
        ("failed", "2 of its 2 frames cannot be decoded, and no other could be read"),
    }


def test_single_frames_are_read_one_by_one(make_site, clear_cut):
    site, first = make_site(), frame(clear_cut[0])
    second = frame(clear_cut[1], StudyInstanceUID=first.StudyInstanceUID)
    site.process(first, second)
    text, coded = valid_reports(site)
    outcomes = {image: outcome for image, _, _, outcome in groups_of(coded)}
    assert outcomes == {first.SOPInstanceUID: "FLAGGED", second.SOPInstanceUID: "NOT_FLAGGED"}
    assert "performance on whole studies is unmeasured" in text_of(text)


def test_scattered_frames_do_not_flag_a_recording(make_site, clear_cut):
    site, (blood, clear) = make_site(worker={}), clear_cut
    site.process(recording(([clear] * 9 + [blood]) * 3))
    (finding,) = site.jobs()[0]["findings"]
    assert (finding["flagged"], site.delivered("KO"), site.delivered("OT")) == (False, [], [])
    said = text_of(site.delivered()[0])
    assert "3 frames reached the threshold, but in no sustained event." in said
    assert "NOT LISTED" not in said


def test_single_frames_of_one_series_are_flagged_only_in_a_sustained_event(make_site, clear_cut):
    """They arrive out of order, so that the bleed is sustained only by their Instance Numbers."""
    site, (blood, clear) = make_site(worker={}), clear_cut
    series = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()}
    pictures = [blood] + [clear] * 19 + [blood] * 6
    images = [frame(picture, InstanceNumber=number, **series) for number, picture in enumerate(pictures, start=1)]
    site.process(*(image for start in range(6) for image in images[start::6]))
    assert site.jobs()[0]["findings"][0]["flagged"]
    bleed = {image.SOPInstanceUID for image in images[20:]}
    (keys,) = site.delivered("KO")
    shown = [item.ReferencedSOPSequence[0] for item in items(keys) if item.ValueType == "IMAGE"]
    assert {image.ReferencedSOPInstanceUID for image in shown} == bleed
    assert {sheet.SourceImageSequence[0].ReferencedSOPInstanceUID for sheet in site.delivered("OT")} == bleed
    result = site.events("result")[-1]
    (alone,) = (image for image in result["images"] if image["sop_instance_uid"] == images[0].SOPInstanceUID)
    assert alone["scores"]["bleeding"] < result["thresholds"]["bleeding"] <= alone["frame_scores"]["bleeding"]
    assert {row["verdict"] for row in site.replay()} == {"identical"}


def test_an_enrolled_class_is_unvalidated_until_it_is_measured(make_site, readers, tmp_path):
    polyps, shipped = frames("polyp"), readers("capsule")
    shown = [saved(frame(picture), tmp_path) for picture in polyps[:25:5]]
    run = wetread("models", "enroll", "capsule", "Polyp", *shown, "--out", tmp_path / "mine")
    assert run.returncode == 0, run.stderr
    grown = sum(
        path.stat().st_size * sign
        for sign, folder in [(1, tmp_path / "mine"), (-1, shipped.bundle.folder)]
        for path in folder.iterdir()
    )
    assert 0 < grown < 3000
    picture = polyps[1] / np.float32(255)
    assert readers(str(tmp_path / "mine")).read(picture).scores[0] == shipped.read(picture).scores[0]

    site = make_site(routes=[{"name": "mine", "model": str(tmp_path / "mine")}])
    site.process(recording(polyps[1:9]))
    text, coded = valid_reports(site)
    assert re.search(r"Flagged: .*Polyp \(unvalidated\)", text_of(text))
    assert "Polyp is UNVALIDATED" in text_of(coded)

    for kind in ("polyp", "bleeding", "non_bleeding"):
        for index, picture in enumerate(frames(kind)[:30]):
            (folder := tmp_path / "ours" / ("val", "val", "test")[index % 3] / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / f"{index}.png")
    run = wetread("calibrate", tmp_path / "mine", tmp_path / "ours", "--out", tmp_path / "measured")
    assert run.returncode == 0, run.stderr
    manifest = open_bundle(tmp_path / "measured").manifest
    assert (manifest.labels[1].unvalidated, manifest.figures[0].labels["polyp"].positives) == (False, 10)
    assert manifest.labels[1].threshold not in (None, 0.5)
