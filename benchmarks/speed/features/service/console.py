"""The console's pages and its API, on a small and a large database. `benchmarks.console_pages` has more."""

from contextlib import closing
from statistics import median

import httpx

from benchmarks import console_pages
from benchmarks.speed.features.gaps import Gap, timed
from benchmarks.speed.features.sites import console_api
from tests.support.console import log_in

_CALLS = ["/api/studies", "/api/studies/1.2.3.100", "/api/status", "/api/trends", "/api/models/chest/agreement"]


def main(folder):
    """Yield the gaps of the slowest page and the slowest call."""
    for studies in (200, 10_000):
        (own := folder / str(studies)).mkdir()
        with (
            closing(console_pages.build(own, None, studies)) as site,
            console_api(site) as api,
            httpx.Client(base_url=api.base_url, trust_env=False, timeout=60) as browser,
        ):
            log_in(browser, "admin")
            pages = [one for variants in console_pages.pages(site, browser, studies).values() for one in variants]
            floor = median(timed(api.get, "/api/routes") for _ in range(console_pages.ROUNDS))
            for kind, client, addresses in (("page", browser, pages), ("call", api, _CALLS)):
                slowest, path = max((console_pages.measure(client, one)[0] / 1000, one) for one in addresses)
                yield Gap(
                    f"The slowest {kind}, {studies:,} studies: {path:.28}",
                    slowest,
                    "a call that lists the routes",
                    floor,
                )
