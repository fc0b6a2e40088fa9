"""The console's words for statuses, problems and records, and how it writes numbers and times."""

from datetime import date, datetime
from typing import NamedTuple

from worker.admin.browse.summaries import ModelState
from worker.monitoring.health import ProblemKind


class StatusWords(NamedTuple):
    """A status for people: its name, its colour's class, what it means for the study, and what to do."""

    name: str
    tone: str
    meaning: str = ""
    remedy: str = ""


STATUSES = {
    "receiving": StatusWords(
        "Receiving", "busy", "The study is still arriving.", "It is read once no more objects have come for a while."
    ),
    "queued": StatusWords("Queued", "busy", "It waits for a worker.", "If this lasts, Overview says what is wrong."),
    "running": StatusWords("Running", "busy", "A worker is reading it."),
    "done": StatusWords("Read", "plain"),
    "flagged": StatusWords("Flagged", "routine"),
    "unflagged": StatusWords("Not flagged", "plain"),
    "declined": StatusWords(
        "Declined", "plain", "The model is not meant for these images.", "Nothing can be concluded about this study."
    ),
    "failed": StatusWords(
        "Failed", "bad", "The images could not be read.", "Send them again, or retry once the cause is mended."
    ),
    "unrouted": StatusWords(
        "Unrouted",
        "plain",
        "No model was asked to read it.",
        "If one should have been, change the routes, run `wetread reload`, and send the study again.",
    ),
    "cancelled": StatusWords("Cancelled", "plain", "Its job was cancelled.", "An operator can retry it."),
    "superseded": StatusWords("Superseded", "plain", "The study changed before it was read."),
    "unchanged": StatusWords("Unchanged", "plain", "Nothing that the model reads has changed."),
    "withdrawn": StatusWords("Withdrawn", "warn", "Its result was withdrawn.", "Do not rely on a copy in the PACS."),
    "undelivered": StatusWords("Not delivered", "warn"),
}

_START_A_LISTENER = "Start `wetread serve` or `wetread listen`. If one runs, its log says what is wrong."
REMEDIES = {
    ProblemKind.STUDIES: _START_A_LISTENER,
    ProblemKind.NO_LISTENER: _START_A_LISTENER,
    ProblemKind.JOBS: "Check that a worker runs for this model, and read its log. If all are busy, add one.",
    ProblemKind.OUTBOX: "Check that the destination runs and can be reached: `wetread check` tries it.",
    ProblemKind.REJECTION_NOTES: _START_A_LISTENER,
    ProblemKind.DISK: "Add disk space, or remove old images with `wetread prune`. Then resend the refused studies.",
    ProblemKind.NO_WORKER: "Start `wetread work`. Under `wetread serve` the worker may still be loading: see the log.",
    ProblemKind.SETBACK: "Mend the cause on the worker's machine. The job is tried again by itself.",
    ProblemKind.REFUSED: "Mend the cause. Waiting objects then go by themselves, and parked ones when you send them.",
    ProblemKind.COMMITMENT: "Check that the archive offers Storage Commitment, and that it knows wetread's address.",
    ProblemKind.ROUTE: "Restore the bundle's folder, or change the route. Until then it uses the data folder's copy.",
    ProblemKind.ERASURE: "Wait until any backup has ended, and repeat the command.",
    ProblemKind.RETURNED: "`wetread status` lists their UIDs. Erase each patient again, or keep the study.",
    ProblemKind.ROOM: "Add disk space, or set `inputs_days` and `images_days` under `[retention]`.",
    ProblemKind.CATCH_UP: "Check that the PACS lets wetread query and retrieve, and knows its address.",
    ProblemKind.SETTINGS: "Run `wetread reload` to put the file in force, or restart if the message says so.",
    ProblemKind.CONSOLE: "Read the listener's log. Two listeners on one machine each need their own `console.port`.",
}

STEPS = {
    "received": ("Received", "plain"),
    "queued": ("Queued", "plain"),
    "result": ("Result", "busy"),
    "delivered": ("Delivered", "good"),
    "undelivered": ("Not delivered", "warn"),
    "parked": ("Parked", "bad"),
    "failed": ("Failed", "bad"),
    "changed": ("Changed record", "bad"),
    "withdrawn": ("Withdrawn", "warn"),
    "postponed": ("Postponed", "warn"),
    "interrupted": ("Interrupted", "warn"),
    "ordered": ("Command", "plain"),
    "conflict": ("New version", "plain"),
    "recalled": ("Rejection note", "plain"),
}
"""The title and the colour of a study's steps. Any other kind is its own title."""


def status_of(state: ModelState) -> StatusWords:
    """The words for where one model stands with a study."""
    if state.status == "done" and not state.is_draft:
        return STATUSES["flagged" if state.flags else "unflagged"]
    return STATUSES[state.status]


def sentence(text: str) -> str:
    """A message of a service as a sentence."""
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def moment(when: datetime | None) -> str:
    """A time in the server's zone, to the minute."""
    return f"{day(when.astimezone())}, {when.astimezone():%H:%M}" if when else ""


def day(when: date | None) -> str:
    """A date that reads the same in every country: 2 Jan 2027."""
    return f"{when.day} {when:%b %Y}" if when else ""


def month(year_and_month: str) -> str:
    """A month that is given as YYYY-MM: Jan 2027."""
    return f"{date.fromisoformat(f'{year_and_month}-01'):%b %Y}"


def duration(seconds: float) -> str:
    """A length of time, in the one unit that suits it."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def percent(share: float) -> str:
    """A share in whole percent. One that is not quite all, or not quite none, is never rounded to that."""
    text = f"{share:.0%}"
    if text == "100%" and share < 1:
        return ">99%"
    return "<1%" if text == "0%" and share > 0 else text


def counted(number: int, one: str, several: str | None = None) -> str:
    """A number with its noun: `1 study`, `2,000 studies`."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"
