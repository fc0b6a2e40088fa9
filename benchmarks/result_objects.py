"""The processor time that it takes to build each kind of object, and a whole flagged chest result.

The chest report has 14 findings, two of them flagged and one outlined. A figure with a decimal is the median of 200.
"""

import resource
import statistics
import time
from dataclasses import replace

import numpy as np

from dicom_node.results.build import build_objects
from dicom_node.results.document import from_json, to_json
from dicom_node.results.objects.captures import captures
from dicom_node.results.objects.coded_sr import coded_document
from dicom_node.results.objects.key_objects import key_images, rejection_note
from dicom_node.results.objects.presentation_state import presentation_states
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.presentation.drawing import thumbnail
from dicom_node.results.recasting import uncompressed
from dicom_node.results.report import CodedTerm, Finding, Report
from tests.support.films import film, header_of
from tests.support.reports import ALGORITHM
from tests.support.results import every_kind_of_image


def chest_report(**tags):
    plain, _, _ = every_kind_of_image()
    findings = [
        Finding(f"label{n}", CodedTerm(f"100{n}", f"Finding {n}"), n / 14, 0.8, n >= 12, f"sensitivity {50 + n}%")
        for n in range(14)
    ]
    findings[-1] = replace(findings[-1], regions=plain.findings[0].regions[:1])
    unplaced, placed = plain.maps
    maps = [
        replace(unplaced, finding=findings[-2]),
        replace(placed, finding=findings[-1], outlines=placed.outlines[:1]),
    ]
    return Report(ALGORITHM, [replace(plain, header=header_of(film(**tags)), findings=findings, maps=maps)])


def milliseconds(build):
    start = time.process_time()
    build()
    return (time.process_time() - start) * 1000


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main():
    chest, latin = chest_report(), chest_report(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    recording = Report(ALGORITHM, [every_kind_of_image()[1]])
    memory = peak_megabytes()
    print(f"The first result: {milliseconds(lambda: build_objects(chest)):.0f} ms, {peak_megabytes() - memory} MB")
    other = replace(chest, algorithm=replace(ALGORITHM, digest="cd" * 32))
    print(f"The first result of another bundle: {milliseconds(lambda: build_objects(other)):.0f} ms")
    many = replace(chest, images=[chest.images[0]] * 200)
    print(f"The coded SR of 200 films: {milliseconds(lambda: coded_document(many)):.0f} ms")
    references = [one.reference for one in build_objects(chest)]
    picture, large = next(captures(chest)).content, np.full((3000, 2500), 0.5, np.float32)
    builds = {
        "Text SR": lambda: text_document(chest),
        "Coded SR": lambda: coded_document(chest),
        "Scaling a film of 3000 x 2500 for its picture": lambda: thumbnail(large),
        "Summary picture, drawn and compressed": lambda: list(captures(chest)),
        "Decoding it for a PACS that takes no JPEG": lambda: uncompressed(picture),
        "Presentation state": lambda: list(presentation_states(chest)),
        "Key images": lambda: key_images(recording),
        "Rejection note": lambda: rejection_note(chest.source, "113037", "a benchmark", references),
        "A whole flagged chest result": lambda: build_objects(chest),
        "The same for a name in Latin-1": lambda: build_objects(latin),
        "Its document, written and read": lambda: from_json(to_json(chest)),
    }
    for name, build in builds.items():
        print(f"{name}: {statistics.median(milliseconds(build) for _ in range(200)):.1f} ms")


if __name__ == "__main__":
    main()
