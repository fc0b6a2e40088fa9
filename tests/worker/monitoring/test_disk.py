"""The days of room that are left."""

import json
from types import SimpleNamespace

import pytest

from tests.support.clock import clock_moved
from tests.support.films import encoded, film
from tests.support.probes import probing, problems_in_metrics
from worker.monitoring import disk

GB = 10**9


@pytest.fixture
def usage(monkeypatch):
    usage = SimpleNamespace(used=0, free=100 * GB)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    return usage


def status(site):
    return json.loads(site.command("status", "--json")[1])


def test_on_the_first_day_the_inputs_are_the_rate(site, usage):
    disk.take_sample(site.database, site.settings)
    assert status(site)["days_left"] is None
    assert "the disk is not filling" in site.command("status")[1]
    site.receive(image := film())
    usage.free = site.settings.listener.reserve_bytes + 20 * len(encoded(image))
    with probing(site) as probe:
        assert "room for 20.0 days" in site.command("status")[1]
        assert "room" not in problems_in_metrics(probe)
        usage.free -= 10 * len(encoded(image))
        assert "ATTENTION: the disk has room for 10 days" in site.command("status")[1]
        assert "room" in problems_in_metrics(probe)
        assert "wetread_disk_room_seconds 864000.0" in probe("/metrics")[1]
        assert probe("/readyz")[0] == 200


@pytest.mark.parametrize(
    ("gigabytes_used", "days_left"),
    [
        ([0, 2], 50),
        ([0, 90, 91, 92, 93, 94, 95, 96, 97, 98], 100),  # What happened over a week ago does not count.
        ([90, 91, 92, 3, 4, 5, 6, 7], 100),  # One large deletion does not hide the growth.
        ([0, 0, 0, 0, 0, 0, 35, 70], 10),  # A sudden rise shows.
        ([9, 9, 9, 8], None),
    ],
)
def test_later_the_rate_is_that_of_the_last_week(make_site, usage, gigabytes_used, days_left):
    site = make_site()
    usage.free += site.settings.listener.reserve_bytes
    with clock_moved(days=5000):  # A clock that was wrong for a while.
        disk.take_sample(site.database, site.settings)
    for day, used in enumerate(gigabytes_used):
        usage.used = used * GB
        with clock_moved(days=day):
            disk.take_sample(site.database, site.settings)
    with clock_moved(days=day):
        assert status(site)["days_left"] == days_left
