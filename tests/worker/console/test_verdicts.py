"""Verdicts, given through the API."""

import json

import pytest
from sqlalchemy.exc import DBAPIError

from tests.support.console import client_of
from tests.support.films import beside, chest, film
from worker.admin.review.verdicts import VerdictService

MASS = {"model": "chest", "label": "mass", "present": True}


def feedback(client, image, **changes):
    return client.post(f"/api/studies/{image.StudyInstanceUID}/feedback", json=MASS | changes)


def test_a_verdict_is_audited_with_its_reader_and_can_only_be_corrected_by_another(site):
    site.process(image := film(), other := film())
    reader = client_of(site, "reader")
    assert feedback(reader, image, note="Mrs Secret's old scar").status_code == 201
    assert feedback(reader, image, present=False).status_code == 201
    given = site.events("verdict")
    assert [(one["reader"], one["present"]) for one in given] == [
        ("reader-0 (token)", {"mass": True}),
        ("reader-0 (token)", {"mass": False}),
    ]
    assert "Secret" not in json.dumps(site.events())
    for statement in ("UPDATE verdicts SET reader = 'x'", "DELETE FROM verdicts WHERE id = 2"):
        with pytest.raises(DBAPIError, match="append-only"):
            site.tamper(statement)
    (labelled,) = site.service(VerdictService).labelled("chest")
    assert (labelled.present, labelled.weights, len(labelled.inputs)) == ({"mass": False}, {"mass": None}, 1)
    feedback(reader, other)
    assert [one.weights for one in site.service(VerdictService).labelled("chest")] == [{"mass": 1}] * 2
    assert site.problems() == []


def test_a_verdict_that_fits_no_one_result_is_refused(make_site):
    site = make_site()
    site.process(image := film(), unrouted := film(Modality="CT"), shared := film())
    site.process(beside(shared, chest(0.8), PatientID="OTHER"))
    reader = client_of(site, "reader")
    assert feedback(reader, film()).status_code == 404
    assert feedback(reader, unrouted).status_code == 409
    assert feedback(reader, image, model="skin").status_code == 409
    assert "several studies or patients" in feedback(reader, shared).text
    assert "pneumothorax" in feedback(reader, image, label="tumour").text
    assert feedback(reader, image, present="perhaps").status_code == 422
    assert feedback(reader, image, note="x" * 100_000).status_code == 413
    assert feedback(client_of(site, "operator"), image).status_code == 403
    assert feedback(client_of(site), image).status_code == 401
    assert site.events("verdict") == []
