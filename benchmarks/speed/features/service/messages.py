"""HL7, FHIR and webhook messages: made and sent one by one, and as the daemon sends them for a backlog of studies."""

import json
import os
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from unittest import mock

from benchmarks.result_objects import chest_report
from benchmarks.speed.features.gaps import gaps, until
from benchmarks.speed.features.sites import send_next
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, daemon
from benchmarks.speed.turns import TURNS
from tests.support.own_models import import_own
from tests.support.receivers import Ris, WebReceiver
from tests.support.servers import HOST
from worker.delivery.messages import formats
from worker.delivery.messages.content import Alert, ReportStatus
from worker.settings.destinations import Destination

STUDIES = 40


def alert_of(flags):
    """The first message about a film with so many flagged findings."""
    report = chest_report()
    (image,) = report.images
    findings = [replace(one, flagged=number < flags) for number, one in enumerate(image.findings)]
    report = replace(report, images=[replace(image, findings=findings, maps=[])])
    return Alert("1", "1", 1, ReportStatus.PRELIMINARY, datetime.now(UTC), report)


def make_and_send(alert, destination):
    kind = formats.of(destination)
    kind.send(destination, kind.encode(alert, destination))


def send_next_to_ris(site, pacs, turns, ris):
    """`send_next`, which also waits for each study's message."""
    expected = len(ris.received) + len(turns[-1])
    send_next(site, pacs, turns)
    until(lambda: len(ris.received) >= expected)


def through_the_daemon(folder, ris):
    """The gap between a daemon that tells the RIS of each study and one that does not. A tiny network flags all."""
    route, pacs = f'routes = [{{ name = "all", model = "{import_own(folder / "own", bias=5)}" }}]', Pacs(folder)
    both = [{"name": "pacs", "ae_title": "PACS", "host": HOST, "port": pacs.port}, {"name": "ris", "hl7": ris.address}]
    turns = [
        new_films(folder / str(turn), STUDIES, 256, StudyDate=f"{date.today():%Y%m%d}") for turn in range(2 * TURNS)
    ]
    with (
        daemon(folder, pacs, route) as plain,
        mock.patch.dict(os.environ, WETREAD_DESTINATIONS=json.dumps(both)),
        daemon(folder, pacs, route) as telling,
    ):
        way = {f"HL7, {STUDIES} studies through the daemon": partial(send_next_to_ris, telling, pacs, turns, ris)}
        return gaps(way, "the same with no HL7", partial(send_next, plain, pacs, turns))


def main(folder):
    """Yield the gaps."""
    with Ris() as ris, WebReceiver() as web:
        kinds = {
            "HL7": Destination(name="ris", hl7=ris.address),
            "FHIR": Destination(name="fhir", fhir=web.fhir),
            "Webhook": Destination(name="hook", webhook=web.webhook, secret="a secret for the benchmark"),
        }
        for name, destination in kinds.items():
            for flags in (1, 14):
                alert, kind = alert_of(flags), formats.of(destination)
                way = {f"{name}, one message with {flags} flag(s)": partial(make_and_send, alert, destination)}
                bare = partial(kind.send, destination, kind.encode(alert, destination))
                yield from gaps(way, "sending its bytes", bare, 15)
        yield from through_the_daemon(folder, ris)
