"""The routes with their bundles resolved: which deployments get an image, and on what terms."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from dicom_node.dataset.header import Header
from models.bundle import registry
from models.bundle.folders import Bundle, find_bundle
from models.errors import ModelError
from worker.errors import as_usage_error
from worker.routing.deployments import Deployment
from worker.routing.rules import Route

Image = TypeVar("Image")

BACKGROUND_PRIORITY = 10
"""Of trials and pulled studies: behind any that a route can give."""


@dataclass(frozen=True)
class RouteDecision:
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
    def __init__(
        self,
        routes: Iterable[Route],
        destinations: Mapping[str, list[str]] | None = None,
        find: Callable[[str], Bundle] = find_bundle,
    ) -> None:
        self._destinations = destinations or {}
        with as_usage_error(ModelError):
            resolved = [(route, find(route.model)) for route in routes]
        self._routes = [(route, bundle, _deployment(route, bundle, resolved)) for route, bundle in resolved]
        live = [bundle for _, bundle, deployment in self._routes if not deployment.trial]
        self._classifiers: dict[str, Bundle] = {}
        for model in self.models:
            if task := registry.task(model).classifier:
                routed = (bundle for bundle in live if bundle.manifest.task == task)
                self._classifiers[model] = next(routed, None) or find_bundle(task)
        self._live = {bundle.digest: bundle for bundle in (*live, *self._classifiers.values())}
        self.bundles = {bundle.digest: bundle for _, bundle in resolved} | self._live

    @property
    def models(self) -> set[str]:
        return {deployment.model for _, _, deployment in self._routes}

    def needed_for(self, models: Collection[str]) -> list[Bundle]:
        """The bundles that a worker cannot start without. A trial's is not among them, so it cannot stop live work."""
        tasks = {*models, *(registry.task(model).classifier for model in models)}
        return [bundle for bundle in self._live.values() if bundle.manifest.task in tasks]

    def orders(
        self, header: Header, calling_ae: str | None = None, called_ae: str | None = None
    ) -> dict[Deployment, RouteDecision]:
        """For each deployment, the first route that takes the image."""
        orders: dict[Deployment, RouteDecision] = {}
        for route, bundle, deployment in self._routes:
            if deployment not in orders and not route.objection(header, calling_ae, called_ae):
                named = self._destinations if route.destinations is None else route.destinations
                classifier = self._classifiers.get(deployment.model)
                orders[deployment] = RouteDecision(
                    route=route.name,
                    bundle=bundle.digest,
                    priority=BACKGROUND_PRIORITY if deployment.trial else route.priority,
                    destinations={name: kinds for name, kinds in self._destinations.items() if name in named},
                    classifier=classifier.digest if classifier else None,
                )
        return orders

    def explain(
        self, header: Header, calling_ae: str | None, called_ae: str | None
    ) -> Iterator[tuple[Route, str | None]]:
        """Each route, and why it does not take the image."""
        orders = self.orders(header, calling_ae, called_ae)
        for route, _, deployment in self._routes:
            if (objection := route.objection(header, calling_ae, called_ae)) is None:
                first = orders[deployment].route
                objection = None if first == route.name else f"it fits, but {first!r} comes first"
            yield route, objection


def missing_bundles(routes: Sequence[Route]) -> dict[str, str]:
    """For each route whose `model` names no sound bundle, the cause."""
    causes = {}
    for model in {route.model for route in routes}.difference(registry.TASKS):  # Those are part of the package.
        try:
            find_bundle(model)
        except ModelError as error:
            causes[model] = str(error)
    return {route.name: causes[route.model] for route in routes if route.model in causes}


def routed_models(routes: Iterable[Route], find: Callable[[str], Bundle]) -> set[str]:
    """The models of those routes whose bundles can be found."""
    models = set()
    for model in {route.model for route in routes}:
        with suppress(ModelError):
            models.add(find(model).manifest.task)
    return models


def _deployment(route: Route, bundle: Bundle, routes: Sequence[tuple[Route, Bundle]]) -> Deployment:
    """A route is a trial if it sends nothing, and its `model` is not one that the live service uses.

    The live service uses what the routes that send name or, if none of them is for this task, the task's own bundle.
    """
    task = bundle.manifest.task
    live = {other.model for other, its in routes if its.manifest.task == task and other.destinations != ()}
    return Deployment(task) if route.model in (live or {task}) else Deployment(task, bundle.digest)


def plan(
    images: Mapping[Image, Mapping[Deployment, RouteDecision]],
) -> dict[Deployment, tuple[RouteDecision, list[Image]]]:
    """A study is read once by each deployment. Of its images' orders, the earliest of the most urgent counts.

    An order that only records yields to one that sends. Where the live classifier reads the study too, a draft gets
    that bundle and those images, so that the two cannot differ.
    """
    planned = {}
    for deployment in dict.fromkeys(deployment for orders in images.values() for deployment in orders):
        taken = [image for image, orders in images.items() if deployment in orders]
        offered = [images[image][deployment] for image in taken]
        planned[deployment] = min(offered, key=lambda order: (not order.destinations, order.priority)), taken
    for deployment, (order, _) in planned.items():
        task = registry.TASKS.get(deployment.model)  # A stored order may name one that is gone. Its job then waits.
        if task and (classifier := task.classifier) and (beside := planned.get(Deployment(classifier))):
            planned[deployment] = replace(order, classifier=beside[0].bundle), beside[1]
    return planned
