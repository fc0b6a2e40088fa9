"""Other people's files, and our own with each element gone."""

import copy
import random
import re
from pathlib import Path

import pydicom.data
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, _config, evt
from pynetdicom.dsutils import encode, split_dataset

from dicom_node.dataset.encoding import file_start
from dicom_node.net.acceptor.negotiation import TRANSFER_SYNTAXES
from dicom_node.net.peers import _send_without_delay
from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.data import fields
from tests.support.films import SAMPLES, chest, film
from tests.support.needs import shared_file
from tests.support.recordings import frames, recording
from tests.support.reports import assert_valid
from tests.support.servers import HOST
from tests.support.slides import level
from worker.admin.read_files import read_paths
from worker.inference.model_cache import ModelCache
from worker.routing.defaults import DEFAULT_ROUTES

OWN = Path(pydicom.data.__file__).parent
UNDECODABLE = {
    "JPEG2000-embedded-sequence-delimiter.dcm": "not of the size that the header states",
    "MR_truncated.dcm": "less than expected",
}
"""The first has a delimiter written over its width."""


def collection():
    folders = (OWN / "test_files", OWN / "charset_files", SAMPLES, shared_file("dicom"))
    return sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())


def assert_foreseen(outcomes):
    for outcome in outcomes:
        assert outcome["status"] in ("done", "declined", "unrouted", "failed", "unchanged", "superseded"), outcome
        assert outcome["status"] == "done" or outcome["reason"], outcome
        assert not re.search(r"Error at \w+\.py|parked", outcome["reason"] or ""), outcome


def send_as_it_is(port, path):
    """A file with no meta information, or in a syntax that we do not offer, is not a thing that can be sent."""
    try:
        meta = split_dataset(path)[0]
        sop_class, syntax = meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
    except Exception:
        return None
    if not (sop_class and meta.get("MediaStorageSOPInstanceUID")):
        return None
    ae = AE("MODALITY")
    ae.add_requested_context(sop_class, syntax)
    association = ae.associate(HOST, port, ae_title="WETREAD", evt_handlers=[(evt.EVT_CONN_OPEN, _send_without_delay)])
    assert association.is_established == (syntax in TRANSFER_SYNTAXES), path
    status = association.send_c_store(path).Status if association.is_established else None
    association.release()
    return status


def test_every_sample_through_the_listener_ends_with_a_reason(make_site, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    site = make_site(
        routes=[*(one for one in DEFAULT_ROUTES if "chest" not in one.model), {"name": "all", "model": "chest"}]
    )
    with site.folder.incoming() as incoming:
        listener = Listener(ListenerConfig(HOST, 0, ["WETREAD"], [], 4, 60, 2**30, 0), incoming, site.intake.keep)
        statuses = [send_as_it_is(listener.port, path) for path in collection()]
        listener.drain(1)
    site.process()
    assert set(statuses) == {0, None}
    assert len(site.events("received")) == statuses.count(0) > 230
    assert_foreseen(site.jobs())
    assert {"done", "declined", "unrouted", "failed"} <= set(site.statuses())
    assert site.problems() == []


def test_every_sample_through_read_ends_with_a_true_reason(make_site, readers, monkeypatch):
    """One by one, since many share a UID."""
    monkeypatch.setattr(ModelCache, "_load", lambda _, digest: readers("chest"))
    settings, failed = make_site(routes=[{"name": "all", "model": "chest"}]).settings, {}
    for path in (path for path in collection() if not path.name.startswith("DICOMDIR")):
        (outcome,) = (one.as_json() for one in read_paths([path], settings, None))
        assert_foreseen([outcome])
        if outcome["reason"] == "the pixel data is missing or cut short":
            assert not dcmread(path).get("PixelData")
        elif outcome["status"] == "failed" and not re.search("not a DICOM file|has no usable", outcome["reason"]):
            failed[path.name] = outcome["reason"]
        assert (outcome["status"] == "done") == path.name.startswith("RG1"), outcome
    assert failed.keys() == UNDECODABLE.keys()
    assert all(UNDECODABLE[name] in reason for name, reason in failed.items())


def sources():
    small = chest()[::3, ::3].copy()
    return {
        "chest": film(small, WindowCenter=2048, WindowWidth=4096, RescaleSlope=1, PatientAge="045Y"),
        "capsule": recording(frames("bleeding")[:2], FrameTime=500),
        "colon": level(fields("adenocarcinoma")[0], 1.2)[0],
    }


@pytest.mark.parametrize("model", ["chest", "capsule", "colon"])
def test_no_missing_or_empty_element_gives_a_crash_or_an_invalid_object(make_site, model):
    """Each element is dropped by itself and emptied by itself, and then some are at random together."""
    site, source, chance = (
        make_site(routes=[{"name": "all", "model": model}], worker={}),
        sources()[model],
        random.Random(0),
    )
    tags = list(source.keys())
    changes = [{tag: drop} for tag in tags for drop in (True, False)]
    changes += [{tag: chance.random() < 0.5 for tag in chance.sample(tags, 5)} for _ in range(10)]
    for change in changes:
        changed = copy.deepcopy(source)
        changed.StudyInstanceUID, changed.SOPInstanceUID = uid.generate_uid(), uid.generate_uid()
        for tag, drop in change.items():
            changed.pop(tag) if drop else changed[tag].clear()
        site.receive(file_start(source.SOPClassUID, "1.2", uid.ExplicitVRLittleEndian) + encode(changed, False, True))
    site.process()
    assert len(site.jobs()) == len(changes)
    assert_foreseen(site.jobs())
    assert site.statuses().count("done") > len(changes) / 3
    for path in site.folder.results.iterdir():
        assert_valid(path)
