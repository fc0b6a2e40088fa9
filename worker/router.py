"""The routes with their bundles resolved: which models get an image, and on what terms."""

from collections.abc import Iterable
from dataclasses import dataclass

from dicom_node.header import Header
from models.bundles import find_bundle
from models.errors import ModelError
from worker.errors import as_usage_error
from worker.routes import Route


@dataclass(frozen=True)
class Order:
    """What one route asks for one image."""

    route: str
    bundle: str
    """The digest."""
    priority: int
    destinations: tuple[str, ...]


class Router:
    def __init__(self, routes: Iterable[Route], destinations: Iterable[str] = ()) -> None:
        self._destinations = tuple(destinations)
        with as_usage_error(ModelError):
            self._routes = [(route, find_bundle(route.model)) for route in routes]
        self.bundles = {bundle.digest: bundle for _, bundle in self._routes}

    def orders(self, header: Header, calling_ae: str | None = None, called_ae: str | None = None) -> dict[str, Order]:
        """For each model, the first route that takes the image."""
        orders: dict[str, Order] = {}
        for route, bundle in self._routes:
            if bundle.manifest.task not in orders and route.takes(header, calling_ae, called_ae):
                destinations = self._destinations if route.destinations is None else route.destinations
                orders[bundle.manifest.task] = Order(route.name, bundle.digest, route.priority, destinations)
        return orders


def leading(orders: Iterable[Order]) -> Order:
    """A study is read once by each model: of its images' orders, the earliest of the most urgent counts."""
    return min(orders, key=lambda order: order.priority)
