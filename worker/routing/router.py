"""The router: the routes with their bundles found. It decides which deployments read an image."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeVar

from dicom_node.dataset.header import Header
from models.bundle import registry
from models.bundle.folders import Bundle, find_bundle
from models.errors import ModelError
from worker.routing.bundles import bundle_name, check_findings, find_for_route, trials_of
from worker.routing.deployments import Deployment, ModelSettings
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
    disabled_findings: list[str] = field(default_factory=list)

    def stored(self) -> dict[str, object]:
        """The decision as it is stored with an image. The disabled findings are looked up when its study closes."""
        return {name: value for name, value in vars(self).items() if name != "disabled_findings"}


Plan = dict[Deployment, tuple[RouteDecision, list[Image]]]
"""For each deployment, the decision that counts for a whole study, and the images that it reads."""


class Routing(NamedTuple):
    """What the routes made of one image."""

    decisions: dict[Deployment, RouteDecision]
    passed_over: dict[str, list[str]]
    """For each reason, the routes that did not take the image for it. No reason can identify a patient."""


class Router:
    """Applies the routes to headers."""

    def __init__(
        self,
        routes: Iterable[Route],
        destinations: Mapping[str, list[str]] | None = None,
        find: Callable[[str], Bundle] = find_bundle,
        models: Mapping[str, ModelSettings] | None = None,
        max_age_days: int | None = None,
    ) -> None:
        """`destinations` gives the kinds of object that each destination takes. `find` opens a bundle by its name.

        Raises SettingsError if a bundle cannot be found, or does not fit the table that names it.
        """
        self._destinations, self.max_age_days = destinations or {}, max_age_days
        find, models = cache(find), models or {}
        self.trials = {model: trials_of(model, table, find) for model, table in models.items()}
        """For each model, the bundles that read whatever its live service reads."""
        resolved = [(route, find_for_route(route.model, models, find)) for route in routes]
        self._routes = [(route, bundle, _deployment(route, bundle, resolved)) for route, bundle in resolved]
        live = [bundle for _, bundle, deployment in self._routes if not deployment.trial]
        self._classifiers: dict[str, Bundle] = {}
        for model in self.models:
            if task := registry.task(model).classifier:
                routed = (bundle for bundle in live if bundle.manifest.task == task)
                self._classifiers[model] = next(routed, None) or find_for_route(task, models, find)
        self.live = {bundle.digest: bundle for bundle in (*live, *self._classifiers.values())}
        """The bundles whose results can be sent, by digest."""
        in_tables = [find_for_route(model, models, find) for model in models]
        in_tables += [bundle for bundles in self.trials.values() for bundle in bundles]
        self.bundles = {bundle.digest: bundle for _, bundle in resolved} | self.live
        self.bundles |= {bundle.digest: bundle for bundle in in_tables}
        self._disabled = {model: sorted(set(table.disabled_findings)) for model, table in models.items()}
        for model, names in self._disabled.items():
            check_findings(model, names, self.bundles.values())

    @property
    def models(self) -> set[str]:
        """The names of the models that have a route."""
        return {deployment.model for _, _, deployment in self._routes}

    @property
    def live_models(self) -> set[str]:
        """The names of the models that have a route which is no trial."""
        return {deployment.model for _, _, deployment in self._routes if not deployment.trial}

    def on_trial(self, model: str) -> list[Bundle]:
        """A model's trial bundles: those in its `trials`, and those of its routes that are trials."""
        routed = [bundle for _, bundle, deployment in self._routes if deployment.trial and deployment.model == model]
        return list({bundle.digest: bundle for bundle in (*self.trials.get(model, ()), *routed)}.values())

    def disabled_findings(self, model: str) -> list[str]:
        """The findings that a model's results leave out. A draft leaves out those of its classifier."""
        return self._disabled.get(registry.task(model).classifier or model, [])

    def needed_for(self, models: Collection[str]) -> list[Bundle]:
        """The bundles that a worker for these models cannot start without.

        A trial's is left out, so it cannot stop live work.
        """
        tasks = {*models, *(registry.task(model).classifier for model in models)}
        return [bundle for bundle in self.live.values() if bundle.manifest.task in tasks]

    def route(
        self, header: Header, calling_ae: str | None = None, called_ae: str | None = None, pulled: bool = False
    ) -> Routing:
        """For each deployment, the decision of the first route that takes the image, and why those before it did not.

        The site's limit on a study's age does not apply to one that was `pulled`.
        """
        routing = Routing({}, {})
        for route, bundle, deployment in self._routes:
            if deployment in routing.decisions:
                continue
            if objection := route.objection(header, calling_ae, called_ae, None if pulled else self.max_age_days):
                routing.passed_over.setdefault(objection.recorded, []).append(route.name)
                continue
            named = self._destinations if route.destinations is None else route.destinations
            decision = RouteDecision(
                route=route.name,
                bundle=bundle.digest,
                priority=BACKGROUND_PRIORITY if deployment.trial else route.priority,
                destinations={name: kinds for name, kinds in self._destinations.items() if name in named},
            )
            routing.decisions[deployment] = self._with_bundle(deployment, decision, bundle)
        return routing

    def decisions(
        self, header: Header, calling_ae: str | None = None, called_ae: str | None = None
    ) -> dict[Deployment, RouteDecision]:
        """For each deployment, the decision of the first route that takes the image."""
        return self.route(header, calling_ae, called_ae).decisions

    def explain(
        self, header: Header, calling_ae: str | None, called_ae: str | None
    ) -> Iterator[tuple[Route, str | None]]:
        """Each route, with the reason why it does not take the image, or None if it does."""
        decisions = self.decisions(header, calling_ae, called_ae)
        for route, _, deployment in self._routes:
            if objection := route.objection(header, calling_ae, called_ae, self.max_age_days):
                yield route, objection.full
            else:
                first = decisions[deployment].route
                yield route, None if first == route.name else f"it fits, but {first!r} comes first"

    def plan(self, images: Mapping[Image, Mapping[Deployment, RouteDecision]]) -> Plan[Image]:
        """What each deployment reads of a study, and with which bundle.

        The bundle is the present one, whenever the images arrived. Otherwise a late image would bring back a bundle
        that has been rolled back. Each of a model's `trials` gets the images of its live service.
        """
        planned = plan(images, self._present)
        for deployment, (decision, taken) in list(planned.items()):
            for bundle in () if deployment.trial else self.trials.get(deployment.model, ()):
                silent = replace(decision, bundle=bundle.digest, priority=BACKGROUND_PRIORITY, destinations={})
                planned[Deployment(deployment.model, bundle.digest)] = silent, taken
        return planned

    def _present(self, deployment: Deployment, decision: RouteDecision) -> RouteDecision:
        """A stored decision, with the bundle that its route has now. If the deployment has no route left, it stays."""
        routed = {route.name: bundle for route, bundle, other in self._routes if other == deployment}
        if not routed:
            return replace(decision, disabled_findings=self.disabled_findings(deployment.model))
        first = next(iter(routed.values()))
        same = next((bundle for bundle in routed.values() if bundle.digest == decision.bundle), None)
        return self._with_bundle(deployment, decision, routed.get(decision.route) or same or first)

    def _with_bundle(self, deployment: Deployment, decision: RouteDecision, bundle: Bundle) -> RouteDecision:
        classifier = self._classifiers.get(deployment.model)
        return replace(
            decision,
            bundle=bundle.digest,
            classifier=classifier.digest if classifier else None,
            disabled_findings=self.disabled_findings(deployment.model),
        )


def missing_bundles(routes: Sequence[Route], models: Mapping[str, ModelSettings] | None = None) -> dict[str, str]:
    """For each route or trial whose bundle cannot be used where the settings name it, the cause."""
    named = {route.name: bundle_name(route.model, models or {}) for route in routes}
    for model, table in (models or {}).items():
        named |= {f"trial {number} of {model}": name for number, name in enumerate(table.trials, start=1)}
    causes = {}
    for name in set(named.values()).difference(registry.TASKS):  # Those are part of the package.
        try:
            find_bundle(name)
        except ModelError as error:
            causes[name] = str(error)
    return {user: causes[name] for user, name in named.items() if name in causes}


def routed_models(
    routes: Iterable[Route], find: Callable[[str], Bundle], models: Mapping[str, ModelSettings] | None = None
) -> set[str]:
    """The models of those routes whose bundles can be found."""
    routed = set()
    for name in {bundle_name(route.model, models or {}) for route in routes}:
        with suppress(ModelError):
            routed.add(find(name).manifest.task)
    return routed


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
    update: Callable[[Deployment, RouteDecision], RouteDecision] = lambda _, decision: decision,
) -> Plan[Image]:
    """Choose one of the images' decisions for each deployment, and `update` it.

    Each deployment reads a study once. A decision that sends wins over one that only records, then the most urgent
    wins, then the earliest. Where the live classifier reads the study too, a draft gets that bundle and those images,
    so that the two cannot differ.
    """
    planned = {}
    for deployment in dict.fromkeys(deployment for decisions in images.values() for deployment in decisions):
        taken = [image for image, decisions in images.items() if deployment in decisions]
        offered = [images[image][deployment] for image in taken]
        chosen = min(offered, key=lambda decision: (not decision.destinations, decision.priority))
        planned[deployment] = update(deployment, chosen), taken
    for deployment, (decision, _) in planned.items():
        task = registry.TASKS.get(deployment.model)  # A stored decision may name a model that is gone.
        if task and task.classifier and Deployment(task.classifier) in planned:
            of_classifier, classified = planned[Deployment(task.classifier)]
            planned[deployment] = replace(decision, classifier=of_classifier.bundle), classified
    return planned
