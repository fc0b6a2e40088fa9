"""A site's health, as each of its three views shows it."""

import json
from contextlib import contextmanager
from urllib.error import HTTPError

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import HOST, free_port, http_get
from worker.intake.reloading.in_force import InForce
from worker.monitoring.http.endpoints import watching
from worker.settings.sections import MonitorSettings


@contextmanager
def probing(site):
    """Gives a function from a path to the HTTP status and text."""
    port = free_port()

    def probe(path):
        try:
            return 200, http_get(f"http://{HOST}:{port}{path}").decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    with watching(InForce(site.settings.model_copy(update={"monitor": MonitorSettings(port=port)})), site.database):
        yield probe


def problems_in_status(site):
    return json.loads(site.command("status", "--json")[1])["problems"]


def problems_in_metrics(probe):
    (family,) = (one for one in text_string_to_metric_families(probe("/metrics")[1]) if one.name == "wetread_problems")
    return {sample.labels["kind"] for sample in family.samples if sample.value}
