"""Typed events, from the stored records."""

import json

import pytest

from tests.support.films import PATIENT_ID, again, corrupt, film, rejection_note
from worker.audit import chain, events


def test_every_stored_record_reads_back_as_the_event_that_was_written(make_site):
    site = make_site()
    site.process(first := film(), corrupt(), film(Modality="CT"), b"no DICOM", other := film())
    site.process(again(first, PatientID="OTHER"), rejection_note(other))
    site.receive(film())
    site.tick()
    site.command("jobs", "cancel", site.jobs()[-1]["job"])
    site.replay()
    site.prune()
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    with site.database.read() as session:
        read = [(record, chain.event_of(record)) for record in chain.records(session)]
    assert all((event.kind, event.body()) == (record.kind, json.loads(record.body)) for record, event in read)
    assert len({type(event) for _, event in read}) >= 14


def test_types_that_share_a_kind_are_told_apart_and_an_unknown_record_is_refused():
    sent = dict.fromkeys(("destination", "sop_class_uid", "sop_instance_uid", "sha256"), "x")
    assert type(events.parse("cancelled", {"job": 1, "reason": "why"})) is events.JobEnded
    assert type(events.parse("cancelled", {"job": 1, "reason": "why", **sent})) is events.DeliveryEvent
    with pytest.raises(ValueError, match="no type of event fits"):
        events.parse("result", {"job": 1})
