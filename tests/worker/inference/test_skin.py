"""Dermoscopy, from arrival to the SRs."""

import numpy as np
from pydicom import uid

from tests.support.data import examples, fields, pixels
from tests.support.films import film
from tests.support.recordings import frames
from tests.support.reports import assert_valid, scores_of, text_of


def photograph(sop_class, modality):
    lesion = pixels(examples("skin", "isic2016.zip", "train")[0])
    return film(lesion, 8, "RGB", SOPClassUID=sop_class, Modality=modality, BodyPartExamined="ARM")


def test_dermoscopy_is_read_unasked(make_site, readers):
    site, image = make_site(), photograph(uid.DermoscopicPhotographyImageStorage, "DMS")
    site.process(image)
    text, coded = sorted(site.delivered(), key=lambda document: document.SeriesNumber)
    assert scores_of(coded) == {
        "melanoma": readers("skin").at("auto").read(image.pixel_array / np.float32(255)).scores[0]
    }
    assert "does not look for other skin cancers" in text_of(text)
    for path in (site.folder.root / "results").iterdir():
        assert_valid(path)


def test_a_refusal_names_what_the_suitability_head_took_the_image_for(readers):
    for picture, kind in ((frames("non_bleeding")[0], "endoscopy"), (fields("polyp")[0], "histology")):
        assert readers("skin").read(picture / np.float32(255)).refusal.endswith(f"but like {kind}")


def test_other_photographs_are_read_only_where_a_route_names_them(make_site):
    site = make_site()
    for called_ae in ("WETREAD", "WETREAD_SKIN"):
        site.receive(photograph(uid.VLPhotographicImageStorage, "XC"), called_ae)
        site.receive(photograph(uid.SecondaryCaptureImageStorage, "OT"), called_ae)
    site.work()
    assert (
        sorted((job["status"], job["model"]) for job in site.jobs())
        == [("done", "skin")] * 2 + [("unrouted", None)] * 2
    )
