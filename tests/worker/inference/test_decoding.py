"""Decoding in other processes, the budget of pixels, and a draft's reuse of its film."""

from dataclasses import replace

import numpy as np
import pytest

from dicom_node.errors import UnreadableError
from models.bundle.folders import find_bundle
from models.inference.threads.budget import PixelBudget
from tests.support import hospital_films as forms
from tests.support.films import chest, film, saved
from worker.inference.decoding.processes import Decoders
from worker.inference.decoding.renderings import renderings
from worker.inference.drafts import films
from worker.inference.readers import single_frame
from worker.routing.defaults import DEFAULT_ROUTES

HOW = find_bundle("chest").manifest.preprocessing


@pytest.fixture(scope="module")
def decoders():
    """One process, which gets every image, as if another thread were decoding here."""
    decoders = Decoders(1)
    with decoders._here:
        yield decoders
    process = decoders._idle.get()
    process._connection.close()
    assert process.process.wait(60) == 0


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_array_equal(one.picture, other.picture)
        assert replace(one, picture=None) == replace(other, picture=None)


def test_a_process_gives_the_same_pictures_and_is_replaced_if_it_dies(decoders, tmp_path):
    path = saved(forms.turned(chest(), 1, False), tmp_path)
    expected = list(renderings(path, HOW))
    assert len(expected) > 1

    def came_from_a_process():
        assert_same(got := list(decoders.renderings(path, HOW)), expected)
        return isinstance(got[0].picture.base, np.memmap)

    assert came_from_a_process()
    (idle,) = decoders._idle.queue
    idle.process.kill()
    idle.process.wait()
    assert [came_from_a_process(), came_from_a_process()] == [False, True]


def test_a_damaged_image_gives_the_same_error(decoders, tmp_path):
    path = saved(film(), tmp_path)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(UnreadableError) as here:
        next(renderings(path, HOW))
    with pytest.raises(UnreadableError) as there:
        next(decoders.renderings(path, HOW))
    assert str(here.value) == str(there.value)


def test_a_film_is_read_within_the_budget(make_site, monkeypatch):
    budget, free = PixelBudget(10**7), []
    monkeypatch.setattr(single_frame, "IN_FLIGHT", budget)
    check = single_frame.check_header
    monkeypatch.setattr(single_frame, "check_header", lambda *given: free.append(budget._free) or check(*given))
    make_site().process(image := film())
    assert (free, budget._free) == ([10**7 - image.Rows * image.Columns], 10**7)


@pytest.mark.parametrize("mislabelled", [False, True])
def test_a_draft_sees_the_classifiers_film_without_decoding_it_again(make_site, monkeypatch, mislabelled):
    """A replay decodes it, and must come to the same picture, even if that is not the one that the header describes."""
    site, decoded, restore = make_site(routes=DEFAULT_ROUTES), [], films.restore
    monkeypatch.setattr(films, "restore", lambda stream: decoded.append(stream) or restore(stream))
    site.process(film(PatientOrientation=["R", "H"]) if mislabelled else film())
    classified, drafted = site.events("result")
    assert drafted["draft"]
    assert drafted["frontal_steps"] == classified["images"][0]["steps"]
    assert any("was left out" in step for step in drafted["frontal_steps"]) == mislabelled
    assert (drafted["runtime"], list(drafted["batch_shapes"].values())) == ("openvino", [[1, 1, 384, 384]])
    assert decoded == []
    assert [row["verdict"] for row in site.replay()] == ["identical"] * 2
    assert len(decoded) == 1
