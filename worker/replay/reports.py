"""A finished replay as a table for spreadsheets, and as a page for an auditor."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from worker.audit import chain
from worker.audit.reports import as_text, page
from worker.replay import records
from worker.replay.service import ReplayService, Row

_COLUMNS = ("job", "created_at", "study_uid", "accession", "model", "verdict", "recorded_status", "status")
_FLAGS = {True: "flagged", False: "not flagged", None: "not assessed"}


def flips(row: Row) -> list[str]:
    """A line for each flag of one job that came or went."""
    return [
        f"{flip['label']}: {_flag(flip['recorded'])}, now {_flag(flip['replayed'])}, image {flip['sop_instance_uid']}"
        for flip in row["flips"]
    ]


def notes(row: Row) -> list[str]:
    """A line for each other difference of one job, or the reason why it could not be replayed."""
    if row["verdict"] == records.Verdict.NOT_REPLAYABLE:
        return [row["reason"]]
    lines = list(row["differences"])
    if row["largest_change"]:
        lines.insert(0, f"a score moved by {row['largest_change']:.4f}, and the tolerance is {row['tolerance']}")
    if causes := row.get("causes"):
        lines.append(f"cause: {'; '.join(causes)}")
    return lines


def noteworthy(row: Row) -> bool:
    """Whether a job needs a look: a flag flipped, or it was not reproduced."""
    return bool(row["flips"]) or row["verdict"] in (records.Verdict.DIFFERENT, records.Verdict.NOT_REPLAYABLE)


def flips_by_label(rows: Iterable[Row]) -> dict[tuple[str, str], Counter[bool]]:
    """For each model and label, how many images gained the flag (True) and how many lost it."""
    counts: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
    for row in rows:
        for flip in row["flips"]:
            counts[row["model"], flip["label"]][bool(flip["replayed"]["flagged"])] += 1
    return dict(sorted(counts.items()))


def write_csv(service: ReplayService, number: int, path: Path) -> None:
    """Write a replay as a table with a row for each job."""
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        table = csv.writer(stream)
        table.writerow([*_COLUMNS, "largest_change", "tolerance", "flipped_flags", "notes"])
        for row in service.all_reruns(number):
            cells = [row[name] for name in (*_COLUMNS, "largest_change", "tolerance")]
            table.writerow(map(as_text, [*cells, "; ".join(flips(row)), "; ".join(notes(row))]))


def write_html(service: ReplayService, number: int, path: Path) -> None:
    """Write a replay as one page that needs no other file."""
    rows = partial(service.all_reruns, number)
    runs = Counter(_run(row) for row in rows() if "bundle" in row)
    facts = {"verdicts": service.verdicts(number), "by_label": flips_by_label(rows()), "runs": runs}
    helpers = {"rows": rows, "flips": flips, "notes": notes, "noteworthy": noteworthy}
    with service.database.read() as session:
        head = chain.head(session)
    page("worker.replay", "page.html").stream(replay=service.get(number), head=head, **facts, **helpers).dump(
        str(path), "utf-8"
    )


def _run(row: Row) -> tuple[str, ...]:
    """What ran then, what ran now, and the software that differs."""
    sides = zip(row["bundle"], row["device"], row["precision"], strict=True)
    software = ", ".join(f"{name} {old} to {new}" for name, (old, new) in row["other_software"].items())
    return (*(f"{one['name']} ({one['sha256'][:12]}) on {device} in {how}" for one, device, how in sides), software)


def _flag(side: Row) -> str:
    if side["score"] is None:
        return "not scored"
    return f"{_FLAGS[side['flagged']]} at {side['score']:.4f}"
