"""A daemon that the features are called on, and a client of its HTTP API."""

from contextlib import contextmanager

import httpx

from benchmarks.speed.features.gaps import command
from benchmarks.speed.sites import daemon, send
from tests.support.console import client_of, serving
from tests.support.servers import HOST, wait_for
from worker.settings.loading import load_settings


@contextmanager
def daemon_with_api(folder, pacs, settings="", subcommand="serve"):
    """A daemon as `sites.daemon` starts it. It also has `config`, its settings file, and `api`, an admin's client."""
    with daemon(folder, pacs, settings, subcommand) as site:
        site.config = folder / f"{site.port}.toml"
        token = command("tokens", "add", "benchmark", "--role", "admin", "--config", site.config)().stdout.strip()
        with _client(f"http://{HOST}:{load_settings(site.config).console.port}", f"Bearer {token}") as site.api:
            yield site


@contextmanager
def console_api(site):
    """An admin's client of the console of a `tests.support.site.Site`, which is served from this process."""
    with serving(site) as address, _client(address, client_of(site, "admin").headers["Authorization"]) as api:
        yield api


def send_next(site, pacs, turns):
    """Send the films of the next turn, and wait for their SRs. Each turn has new ones, as no duplicate is read."""
    send(site.port, films := turns.pop())
    pacs.await_reports(len(films))


@contextmanager
def _client(address, authorization):
    """A client, once the console answers."""
    headers = {"Authorization": authorization}
    with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=600) as client:
        wait_for(lambda: client.get("/api/routes").raise_for_status(), "the console", [httpx.TransportError])
        yield client
