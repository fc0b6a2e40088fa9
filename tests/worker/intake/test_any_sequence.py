"""Whatever is sent, in whatever order: one current result for each patient, no image lost, and no trial let out."""

import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from sqlalchemy import select

from models.inference.classifier import Classifier
from tests.support.films import again, chest, film, recoded
from tests.support.reports import named_by, predecessors, text_of
from worker.db.tables import Instance

SEEDS, STEPS = range(10), 16
LIVE, TRIAL = "WETREAD", "WETREAD_TRIAL"
PATIENTS, DESTINATIONS = ("ONE", "TWO"), ("pacs", "archive")
_VERDICTS = {}


@dataclass
class Image:
    """One image as its hospital knows it."""

    view: str
    files: list[Dataset]
    """Every version that was sent. The last is the right one."""
    titles: set[str] = field(default_factory=set)
    pulled: bool = False

    @property
    def uid(self):
        return self.files[0].SOPInstanceUID

    @property
    def patient(self):
        return self.files[-1].PatientID

    def version(self, **changes):
        last = self.files[-1]
        tags = {keyword: last.get(keyword) for keyword in ("PatientID", "PatientName", "ViewPosition")}
        return again(last, last.pixel_array, ImageComments=f"version {len(self.files)}", **tags | changes)


class Hospital:
    """Sends one study's images at random, and knows what it is owed."""

    def __init__(self, site, seed):
        self.site, self.random, self.study = site, random.Random(seed), uid.generate_uid()
        self.images, self.owed, self.story, self.once_pruned = [], set(), [], set()

    def step(self):
        moves = [self.add] * 3 + [self.repeat, self.copy, self.rename, self.move, self.pull, self.prune]
        move = self.random.choice(moves) if self.images else self.add
        self.story.append(move.__name__)
        move(self.random.choice(self.images) if self.images else None)

    def add(self, _):
        view = self.random.choice(["frontal", "frontal", "frontal", "lateral", "blank"])
        pixels = np.full((300, 300), len(self.images), "u2") if view == "blank" else chest(1 + len(self.images) / 50)
        tags = {"PatientID": self.random.choice(PATIENTS), "ViewPosition": "LL" if view == "lateral" else "PA"}
        self.images.append(image := Image(view, []))
        self._send(image, film(pixels, StudyInstanceUID=self.study, **tags))

    def repeat(self, image):
        """Any file again, even one that has since been corrected. Only the right one's title is sure to count."""
        file = self.random.choice(image.files)
        if file is image.files[-1]:
            self._send(image, image.files.pop())
        else:
            self.site.receive(file, self.random.choice(sorted(image.titles)))

    def copy(self, image):
        self._send(image, self.random.choice([recoded(image.version()), image.version(IssuerOfPatientID="NORTH")]))

    def rename(self, image):
        self._send(image, image.version(PatientName=f"Name^{len(self.story)}"))

    def move(self, image):
        old = image.patient
        (new,) = set(PATIENTS) - {old}
        was_read_live, image.titles, image.pulled = LIVE in image.titles or image.pulled, set(), False
        self._send(image, image.version(PatientID=new))
        if was_read_live and not self._stored_for(old):  # What is left of the study was pruned, if anything is.
            self.owed.discard(old)

    def pull(self, image):
        self.site.pull(image.version(IssuerOfPatientID="NORTH", StationName="ARCHIVE"))
        image.pulled = True

    def prune(self, _):
        self.site.prune()
        self.once_pruned |= self._pruned()

    def _send(self, image, file):
        title = self.random.choice([LIVE, LIVE, TRIAL])
        image.files.append(file)
        image.titles.add(title)
        self.site.receive(file, title)
        self.story[-1] += f" {self.images.index(image)} {image.view} {image.patient} {title}"
        if title == LIVE:
            self.owed.add(image.patient)

    def _pruned(self):
        with self.site.database.read() as session:
            return set(session.scalars(select(Instance.sop_instance_uid).where(Instance.current, Instance.pruned)))

    def _stored_for(self, patient):
        live = (image for image in self.images if image.patient == patient and LIVE in image.titles)
        return [image for image in live if image.uid not in self._pruned()]

    def check(self, folder, live_digest):
        held = [dcmread(path) for path in folder.glob("*.dcm")]
        recalled = {instance for note in held if note.Modality == "KO" for _, instance in named_by(note)}
        replaced = {instance for document in held for instance in predecessors(document)}
        current = [one for one in held if one.Modality != "KO" and one.SOPInstanceUID not in recalled | replaced]
        for document in (one for one in held if one.Modality != "KO"):
            assert document.ContributingEquipmentSequence[0].SoftwareVersions[1] == live_digest
        for patient in PATIENTS:
            self._check_patient(patient, [document for document in current if document.PatientID == patient])

    def _check_patient(self, patient, current):
        count = Counter(document.SeriesNumber for document in current)
        assert count[9001] == 1 if patient in self.owed else count[9001] <= 1
        assert count[9002] <= count[9001] or self._pruned()
        theirs = [image for image in self.images if image.patient == patient]
        allowed = {image.uid for image in theirs if LIVE in image.titles or image.pulled}
        pictured = [one.SourceImageSequence[0].ReferencedSOPInstanceUID for one in current if one.Modality == "OT"]
        assert allowed.issuperset(pictured)
        assert len(set(pictured)) == len(pictured) or "prune" in self.story
        for text in (document for document in current if document.SeriesNumber == 9001):
            named = {instance for _, instance in named_by(text)}
            assert named <= allowed
            for image in (image for image in theirs if LIVE in image.titles and image.uid not in named):
                said_to_be_pruned = image.uid in self.once_pruned and "no longer stored" in text_of(text)
                only_in_the_ledger = image.view == "blank" and "it is blank; the result of job" in str(self.site.jobs())
                assert image.view == "lateral" or said_to_be_pruned or only_in_the_ledger, image.uid


@pytest.fixture
def remembering(monkeypatch):
    """The real model reads each picture once. The sequences show it the same few hundreds of times."""
    read = Classifier.read

    def read_once(reader, picture):
        key = reader.bundle.digest, picture.tobytes()
        if key not in _VERDICTS:
            _VERDICTS[key] = read(reader, picture)
        return _VERDICTS[key]

    monkeypatch.setattr(Classifier, "read", read_once)


@pytest.mark.usefixtures("remembering")
@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_leaves_each_patient_one_current_live_result(make_site, altered, reader, tmp_path, seed):
    routes = [
        {"name": "trial", "model": altered(mass=0.0), "called_ae": TRIAL, "destinations": []},
        {"name": "live", "model": "chest", "called_ae": LIVE},
    ]
    destinations = [{"name": name, "folder": tmp_path / name} for name in DESTINATIONS]
    site = make_site(routes=routes[:: 1 if seed % 2 else -1], destinations=destinations, worker={})
    hospital = Hospital(site, seed)
    for step in range(1, STEPS + 1):
        hospital.step()
        progress = "deliver" if step == STEPS else hospital.random.choice(["wait", "work", "deliver", "deliver"])
        print(hospital.story[-1], "and", progress)  # Shown if the test fails.
        if progress != "wait":
            site.work()
        if progress == "deliver":
            site.deliver()
            for name in DESTINATIONS:
                hospital.check(tmp_path / name, reader.bundle.digest)
    assert site.problems() == []
