"""`wetread demo`: a real film through the real daemon, to and from a stand-in PACS, in a temporary folder."""

from collections.abc import Iterator

from pydicom import Dataset

from worker.errors import UnavailableError
from worker.processes.demo.stand_ins import command, demo_film, demo_site, say


def run_demo() -> None:
    """Start a daemon and a stand-in PACS, send one chest film, and print what comes back and what was recorded."""
    with demo_site(with_console=False) as site:
        say(f"Sent the chest film RG1 by C-STORE: status {site.send(demo_film())}. Waiting for the model.")
        site.wait_until(lambda: site.inbox.qsize() == 4)
        site.stop()
        text, coded, draft, maps = sorted(
            (site.inbox.get() for _ in range(4)), key=lambda document: document.SeriesNumber
        )
        say(f"\nThe PACS received a {text.SOPClassUID.name} for patient {text.PatientID}:\n")
        for line in _lines(text):
            say(line)
        say(f"\nand the same scores for machines, in a {coded.SOPClassUID.name} (TID 1500),")
        say(f"and a summary picture, as a Secondary Capture of {maps.Columns} x {maps.Rows} pixels.")
        say("\nIt also received a draft report:\n")
        for line in _lines(draft):
            say(line)
        say("\nThe audit record:\n")
        for arguments in (["show", text.StudyInstanceUID], ["verify"]):
            with command(site.config, "audit", *arguments) as audit:
                if audit.wait():
                    raise UnavailableError("the audit record did not verify")


def _lines(container: Dataset) -> Iterator[str]:
    for item in container.ContentSequence:
        if item.ValueType == "CONTAINER":
            yield f"  {item.ConceptNameCodeSequence[0].CodeMeaning}"
            yield from (f"    {line}" for text in item.ContentSequence for line in text.TextValue.splitlines())
