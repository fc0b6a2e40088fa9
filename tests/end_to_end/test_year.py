"""The short form of `benchmarks.year`: thirty days of ten studies.

It counts in place of timing: bytes on the disk, Python's objects, and the steps of SQLite's virtual machine.
"""

import gc
from types import SimpleNamespace

import pytest
from sqlalchemy import Engine, event

from tests.support import year
from worker.admin.audit_log import AuditService

DAYS, TENTH, EACH_DAY = 30, 3, 10


def database_steps(call):
    """How many instructions SQLite runs for a call. A query that reads a whole table shows in that."""
    steps, connections = [], set()

    def watch(connection, *_):
        connections.add(driver := connection.connection.driver_connection)
        driver.set_progress_handler(lambda: steps.append(1), 1)

    event.listen(Engine, "before_cursor_execute", watch)
    try:
        found = call()
    finally:
        event.remove(Engine, "before_cursor_execute", watch)
        for connection in connections:
            connection.set_progress_handler(None, 1)
    return len(steps), found


def our_objects():
    """How many rows, headers, events and the like are in memory. Libraries' caches fill for longer than this test."""
    gc.collect()
    modules = (str(type(one).__module__) for one in gc.get_objects())
    return sum(module.startswith(("worker.", "dicom_node.", "models.", "pydicom.dataset")) for module in modules)


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """What was counted at a tenth of the days, and at their end."""
    folder, counts = tmp_path_factory.mktemp("year"), []
    with year.stand_ins(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(year, "FLAGGED_SHARE", 0.2)
        site = year.SimulatedSite(year.year_settings(folder / "data", inputs_days=1, images_days=1))
        for day in range(DAYS):
            if day + 1 not in (TENTH, DAYS):
                site.live_through(day, EACH_DAY)
                continue
            steps = {"a day's work": database_steps(lambda day=day: site.live_through(day, EACH_DAY) or True)}
            steps |= {name: database_steps(call) for name, call in year.commands(site.settings, folder, 2).items()}
            counts.append(SimpleNamespace(steps=steps, objects=our_objects(), sizes=year.bytes_stored(site)))
    yield SimpleNamespace(site=site, early=counts[0], late=counts[1])
    site.close()


def test_only_the_ledger_and_the_reports_keep_growing(month):
    early, late = month.early.sizes, month.late.sizes
    assert (late["inputs"], late["rest"]) == (early["inputs"], early["rest"])
    assert late["SRs"] > 9 * early["SRs"]
    made = sum(entry["kind"] == "heat-map" for result in month.site.events("result") for entry in result["documents"])
    removed = sum(len(event.get("reports", ())) for event in month.site.events("pruned"))
    assert 0 <= made - removed <= EACH_DAY < removed
    assert late["pictures"] <= (made - removed) * 2 * 10**6


def test_no_objects_pile_up_in_memory(month):
    assert month.late.objects - month.early.objects < (DAYS - TENTH) * EACH_DAY / 4


def test_nothing_takes_twice_the_steps_at_ten_times_the_size(month):
    for name, (steps, found) in month.late.steps.items():
        assert found, name
        assert steps < 2 * month.early.steps[name][0], name


def test_the_chain_verifies(month):
    verification = month.site.service(AuditService).verification()
    assert list(verification.problems()) == []
    assert verification.records > 5 * DAYS * EACH_DAY
