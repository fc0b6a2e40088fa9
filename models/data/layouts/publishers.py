"""Reading ChestX-ray14, ISIC 2016 and Kvasir-Capsule in the layouts of their publishers."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources.abc import Traversable
from itertools import cycle
from pathlib import PurePosixPath

from models.data.examples import NO_FINDING, Vocabulary
from models.data.layouts.entries import NOT_TEST, Entry, classes_of, images
from models.data.layouts.tables import rows, word

log = logging.getLogger(__name__)

_ISIC_CLASSES = {"malignant": "melanoma", "1": "melanoma", "1.0": "melanoma", "0": "benign", "0.0": "benign"}
_KVASIR_FRAME = re.compile(r"([0-9a-f]{16})_\d+\.\w+")


def chestxray14(root: Traversable, table: Traversable) -> list[Entry]:
    """List the films of ChestX-ray14. If NIH's `test_list.txt` is there, it decides the test split."""
    files = {file.name: file for _, file in images(root)}
    official = root / "test_list.txt"
    test = set(official.read_text(encoding="utf-8-sig").split()) if official.is_file() else None
    found, absent = [], 0
    for where, cells in rows(table, ("image_index", "finding_labels", "patient_id")):
        image = cells["image_index"]
        if image not in files:
            absent += 1
            continue
        split = ""
        if test is not None:
            split = "test" if image in test else NOT_TEST
        found.append(Entry(where, image, files[image], classes_of(cells["finding_labels"]), cells["patient_id"], split))
    if absent:  # It is published in twelve parts, and few people fetch them all.
        log.warning("%d images of %s are not there and are left out", absent, table)
    return found


def isic2016(root: Traversable, tables: Iterable[Traversable]) -> list[Entry]:
    """List the images of ISIC 2016, part 3. Its tables have no header, and name no patients."""
    files = {PurePosixPath(file.name).stem: file for _, file in images(root)}
    found = []
    for table in tables:
        listed = list(rows(table, ("image", "class"), headed=False))
        split = "test" if "_Test_" in table.name else NOT_TEST
        for where, cells in listed:
            image = cells["image"]
            if file := files.get(image):
                name = word(cells["class"])
                found.append(Entry(where, image, file, (_ISIC_CLASSES.get(name, name),), "", split))
        if absent := sum(cells["image"] not in files for _, cells in listed):
            log.warning("%d images of %s are not there and are left out", absent, table)
    return found


def by_kvasir_video(found: list[Entry], vocabulary: Vocabulary) -> list[Entry]:
    """Give each frame its video as its patient, if every file is named as in Kvasir-Capsule.

    Few videos show a finding, so a random draw could leave a split without one. Those videos are therefore dealt to the
    splits in turn.
    """
    videos = [match[1] for entry in found if (match := _KVASIR_FRAME.fullmatch(entry.file.name))]
    if len(videos) < len(found):
        return found
    found = [replace(entry, group=video) for entry, video in zip(found, videos, strict=True)]
    if any(entry.split for entry in found):
        return found
    with_finding = sorted({entry.group for entry in found if vocabulary[entry.classes[0]] != NO_FINDING})
    dealt = dict(zip(with_finding, cycle(("train", "val", "test", "train", "train", "train"))))
    # With fewer than three such videos the test split gets no finding, so it must stay empty.
    undealt = "" if len(with_finding) > 2 else NOT_TEST
    return [replace(entry, split=dealt.get(entry.group, undealt)) for entry in found]
