"""The routes with their bundles resolved: which models get an image, and on what terms."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from dicom_node.header import Header
from models import registry
from models.bundles import Bundle, find_bundle
from models.errors import ModelError
from worker.errors import as_usage_error
from worker.routes import Route

Image = TypeVar("Image")


@dataclass(frozen=True)
class Order:
    """What one route asks for one image."""

    route: str
    bundle: str
    """The digest."""
    priority: int
    destinations: dict[str, list[str]]
    """For each, the kinds of object that it takes."""
    classifier: str | None = None
    """The digest of the bundle whose findings a draft is held to."""


class Router:
    def __init__(self, routes: Iterable[Route], destinations: Mapping[str, list[str]] | None = None) -> None:
        self._destinations = destinations or {}
        with as_usage_error(ModelError):
            self._routes = [(route, find_bundle(route.model)) for route in routes]
        self.bundles = {bundle.digest: bundle for _, bundle in self._routes}
        self._classifiers: dict[str, str] = {}
        for _, bundle in self._routes:
            if task := registry.task(bundle.manifest.task).classifier:
                routed = (other for _, other in self._routes if other.manifest.task == task)
                classifier = next(routed, None) or find_bundle(task)
                self.bundles[classifier.digest], self._classifiers[bundle.digest] = classifier, classifier.digest

    @property
    def models(self) -> set[str]:
        return {bundle.manifest.task for _, bundle in self._routes}

    def needed_for(self, models: Collection[str]) -> list[Bundle]:
        tasks = {*models, *(registry.task(model).classifier for model in models)}
        return [bundle for bundle in self.bundles.values() if bundle.manifest.task in tasks]

    def orders(self, header: Header, calling_ae: str | None = None, called_ae: str | None = None) -> dict[str, Order]:
        """For each model, the first route that takes the image."""
        orders: dict[str, Order] = {}
        for route, bundle in self._routes:
            if bundle.manifest.task not in orders and not route.objection(header, calling_ae, called_ae):
                named = self._destinations if route.destinations is None else route.destinations
                destinations = {name: kinds for name, kinds in self._destinations.items() if name in named}
                orders[bundle.manifest.task] = Order(
                    route.name, bundle.digest, route.priority, destinations, self._classifiers.get(bundle.digest)
                )
        return orders

    def explain(
        self, header: Header, calling_ae: str | None, called_ae: str | None
    ) -> Iterator[tuple[Route, str | None]]:
        """Each route, and why it does not take the image."""
        orders = self.orders(header, calling_ae, called_ae)
        for route, bundle in self._routes:
            if (objection := route.objection(header, calling_ae, called_ae)) is None:
                first = orders[bundle.manifest.task].route
                objection = None if first == route.name else f"it fits, but {first!r} comes first"
            yield route, objection


def plan(images: Mapping[Image, Mapping[str, Order]]) -> dict[str, tuple[Order, list[Image]]]:
    """A study is read once by each model: of its images' orders, the earliest of the most urgent counts.

    Where its classifier reads the study too, a draft gets that bundle and those images, so that the two cannot differ.
    """
    planned = {}
    for model in dict.fromkeys(model for orders in images.values() for model in orders):
        taken = [image for image, orders in images.items() if model in orders]
        planned[model] = min((images[image][model] for image in taken), key=lambda order: order.priority), taken
    for model, (order, _) in planned.items():
        if beside := planned.get(registry.task(model).classifier or ""):
            planned[model] = replace(order, classifier=beside[0].bundle), beside[1]
    return planned
