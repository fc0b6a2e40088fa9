import pytest

from tests.support.receivers import Ris, WebReceiver


@pytest.fixture
def ris():
    with Ris() as receiver:
        yield receiver


@pytest.fixture
def web():
    with WebReceiver() as receiver:
        yield receiver


@pytest.fixture
def alerting(make_site, altered, ris):
    """A site at which a film has a pneumothorax, unless it is sent to QUIET. Its default destination is the RIS."""

    def make(*destinations, more_routes=(), **settings):
        routes = [
            *more_routes,
            {"name": "quiet", "model": altered(mass=1.0), "called_ae": "QUIET"},
            {"name": "flags", "model": altered(pneumothorax=0.0001)},
        ]
        default = {"name": "ris", "hl7": ris.address, "when_flagged": "Pneumothorax"}
        return make_site(destinations=destinations or [default], routes=routes, **settings)

    return make
