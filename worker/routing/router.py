"""The router: the routes with their bundles found. It decides which deployments read an image."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from dicom_node.dataset.header import Header
from models.bundle import registry
from models.bundle.folders import Bundle, find_bundle
from models.errors import ModelError
from worker.errors import SettingsError, reraised
from worker.routing.deployments import Deployment
from worker.routing.rules import Route

Image = TypeVar("Image")

BACKGROUND_PRIORITY = 10
"""The priority of trials and pulled studies. It is behind any that a route can give."""


@dataclass(frozen=True)
class RouteDecision:
    """What one route decided for one image: which bundle reads it, how soon, and where the result goes."""

    route: str
    bundle: str
    """The bundle's digest."""
    priority: int
    destinations: dict[str, list[str]]
    """For each destination, the kinds of object that it takes."""
    classifier: str | None = None
    """The digest of the bundle whose findings a draft must agree with."""


class Router:
    """Applies the routes to headers."""

    def __init__(
        self,
        routes: Iterable[Route],
        destinations: Mapping[str, list[str]] | None = None,
        find: Callable[[str], Bundle] = find_bundle,
    ) -> None:
        """`destinations` gives the kinds of object that each destination takes.

        `find` gives the bundle of a route's `model`.
        """
        self._destinations = destinations or {}
        with reraised(ModelError, SettingsError):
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
        """The names of the models that have a route."""
        return {deployment.model for _, _, deployment in self._routes}

    def needed_for(self, models: Collection[str]) -> list[Bundle]:
        """The bundles that a worker for these models cannot start without.

        A trial's is left out, so it cannot stop live work.
        """
        tasks = {*models, *(registry.task(model).classifier for model in models)}
        return [bundle for bundle in self._live.values() if bundle.manifest.task in tasks]

    def decisions(
        self, header: Header, calling_ae: str | None = None, called_ae: str | None = None
    ) -> dict[Deployment, RouteDecision]:
        """For each deployment, the decision of the first route that takes the image."""
        decisions: dict[Deployment, RouteDecision] = {}
        for route, bundle, deployment in self._routes:
            if deployment not in decisions and not route.objection(header, calling_ae, called_ae):
                named = self._destinations if route.destinations is None else route.destinations
                classifier = self._classifiers.get(deployment.model)
                decisions[deployment] = RouteDecision(
                    route=route.name,
                    bundle=bundle.digest,
                    priority=BACKGROUND_PRIORITY if deployment.trial else route.priority,
                    destinations={name: kinds for name, kinds in self._destinations.items() if name in named},
                    classifier=classifier.digest if classifier else None,
                )
        return decisions

    def explain(
        self, header: Header, calling_ae: str | None, called_ae: str | None
    ) -> Iterator[tuple[Route, str | None]]:
        """Each route, with the reason why it does not take the image, or None if it does."""
        decisions = self.decisions(header, calling_ae, called_ae)
        for route, _, deployment in self._routes:
            if (objection := route.objection(header, calling_ae, called_ae)) is None:
                first = decisions[deployment].route
                objection = None if first == route.name else f"it fits, but {first!r} comes first"
            yield route, objection


def missing_bundles(routes: Sequence[Route]) -> dict[str, str]:
    """For each route whose `model` names no usable bundle, the cause."""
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
    """The deployment of a route.

    It is a trial if it sends nothing, and its `model` is not one that the live service uses.

    The live service uses the bundles that sending routes name. If none of those is for this task, it uses the shipped
    one.
    """
    task = bundle.manifest.task
    sending = {other.model for other, named in routes if named.manifest.task == task and other.destinations != ()}
    if route.model in (sending or {task}):
        return Deployment(task)
    return Deployment(task, bundle.digest)


def plan(
    images: Mapping[Image, Mapping[Deployment, RouteDecision]],
) -> dict[Deployment, tuple[RouteDecision, list[Image]]]:
    """For each deployment, the decision that counts for a whole study, and the images that it reads.

    Each deployment reads a study once. A decision that sends wins over one that only records, then the most urgent
    wins, then the earliest. Where the live classifier reads the study too, a draft gets that bundle and those images,
    so that the two cannot differ.
    """
    planned = {}
    for deployment in dict.fromkeys(deployment for decisions in images.values() for deployment in decisions):
        taken = [image for image, decisions in images.items() if deployment in decisions]
        offered = [images[image][deployment] for image in taken]
        planned[deployment] = min(offered, key=lambda decision: (not decision.destinations, decision.priority)), taken
    for deployment, (decision, _) in planned.items():
        task = registry.TASKS.get(deployment.model)  # A stored decision may name a model that is gone.
        if task and task.classifier and Deployment(task.classifier) in planned:
            of_classifier, classified = planned[Deployment(task.classifier)]
            planned[deployment] = replace(decision, classifier=of_classifier.bundle), classified
    return planned
