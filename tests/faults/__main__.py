"""python -m tests.faults [--embedded] [--studies 1000] [--seed 1]

Prints one JSON object, and exits with 1 if a promise was broken. Its disk takes root, and 7 MB of memory a study.
The seed fixes the studies and the order of the faults, but not the instant at which each strikes.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from sqlalchemy import func, select

from tests.faults.deployment import Deployment
from tests.faults.faults import Faults
from tests.faults.modality import Modality
from tests.faults.promises import PROMISES, pacs_holds, ris_figures
from tests.support.commands import json_lines
from tests.support.servers import wait_for
from worker.db.states import UNDELIVERED
from worker.db.tables import AuditRecord, Delivery, Job, Study


def strike(site, modality, options, report):
    chance = random.Random(options.seed)
    faults = Faults(site, modality, chance)
    names = [name for _ in range(options.rounds) for name in chance.sample(faults.possible(), len(faults.possible()))]
    if options.poison:
        modality.release(3)
        modality.release(1, poison=True)
        modality.release(3)
        wait_for(lambda: settled(site, modality), "the poison to be parked", seconds=600)
    for done, name in enumerate(names):
        share = max(options.studies - modality.studies, 0) // (len(names) - done + 1)
        modality.release(share)
        time.sleep(chance.uniform(0, 0.5))
        print(f"{name}, after {modality.studies} studies", file=sys.stderr, flush=True)
        getattr(faults, name)()
        report["faults"][name] += 1
        wait_for(partial(has_caught_up, site, modality, share + 8), "the backlog", seconds=600)
    modality.release(max(options.studies - modality.studies, 0))
    report["slowest_recovery_seconds"] = round(max(faults.recoveries), 1)


def has_caught_up(site, modality, backlog):
    """No job that a fault has struck may be left: one that three faults strike is parked, as a poison is."""
    unfinished = site.unfinished()
    return modality.idle() and len(unfinished) <= backlog and not any(job.deaths for job in unfinished)


def settled(site, modality):
    waiting = (
        select(Study.id).where(Study.quiet_at.is_not(None)),
        select(Delivery.id).where(Delivery.status.in_(UNDELIVERED)),
    )
    return modality.idle() and not (site.query(waiting[0]) or site.unfinished() or site.query(waiting[1]))


def judge(site, modality, checkpoint, report):
    wait_for(lambda: settled(site, modality) and not any(site.data.glob("pending/*")), "the work to end", seconds=600)
    held, rows = pacs_holds(site), json_lines(site.run("replay", "--all", "--json"))
    report["replayed"] = Counter(row["verdict"] for row in rows)
    unproved = [row for row in rows if row["verdict"] != "identical" and "parked" not in (row["reason"] or "")]
    report["broken"] += [f"job {row['job']} replays as {row['verdict']}" for row in unproved]
    if not rows or held != pacs_holds(site):
        report["broken"].append("the replay did nothing, or sent something")
    report["broken"] += [broken for promise in PROMISES for broken in promise(site, modality.acknowledged)]
    if (verified := site.run("audit", "verify", "--checkpoint", checkpoint)).returncode:
        report["broken"].append(f"the chain does not verify: {verified.stdout}{verified.stderr}")
    report["objects_in_pacs"] = len(held)
    report["ris"] = ris_figures(site)


def run(options, folder):
    hooks = [*["poison"] * options.poison, *options.disable]
    megabytes = 250 + 7 * options.studies if os.geteuid() == 0 else None
    report, start = {"broken": [], "faults": Counter()}, time.monotonic()
    with (
        Deployment(folder, options.embedded, options.lease, options.threads, hooks, megabytes) as site,
        closing(Modality([listener.port for listener in site.listeners], folder, options.seed)) as modality,
    ):
        try:
            checkpoint = site.run("audit", "head").stdout
            strike(site, modality, options, report)
            judge(site, modality, checkpoint, report)
        except TimeoutError as error:
            report["broken"].append(str(error))
        return report | {
            "studies": modality.studies,
            "images": len(modality.acknowledged),
            "sends_that_failed": modality.tries.count(False),
            "jobs": dict(site.query(select(Job.status, func.count()).group_by(Job.status))),
            "records": dict(site.query(select(AuditRecord.kind, func.count()).group_by(AuditRecord.kind))),
            "results_of_lapsed_leases_dropped": site.log.read_text().count("its result is dropped"),
            "seconds": round(time.monotonic() - start),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--embedded", action="store_true", help="one `serve` on SQLite")
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5, help="how often each fault strikes")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=float, default=6, help="worker.lease_seconds")
    parser.add_argument("--threads", type=int, default=2, help="on how many threads each worker reads")
    parser.add_argument(
        "--poison", action="store_true", help="begin with an image that kills each worker that reads it"
    )
    parser.add_argument("--disable", action="append", default=[], choices=["lease-check", "requeueing"])
    parser.add_argument("--folder", type=Path, help="an empty folder in which to leave the log")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        outcome = run(arguments, arguments.folder or Path(temporary))
    print(json.dumps(outcome))
    sys.exit(bool(outcome["broken"]))
