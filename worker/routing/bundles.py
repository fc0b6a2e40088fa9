"""Finding the bundles that the routes and the `[models.NAME]` tables name, and checking that they fit there."""

from collections.abc import Callable, Collection, Iterable, Mapping

from models.bundle import registry
from models.bundle.folders import Bundle, find_bundle
from models.bundle.manifest import Manifest
from models.errors import ModelError
from worker.errors import SettingsError, reraised
from worker.routing.deployments import ModelSettings

Find = Callable[[str], Bundle]


def bundle_name(model: str, models: Mapping[str, ModelSettings]) -> str:
    """The bundle that a route's `model` stands for: the `bundle` of the table with that name, or else itself."""
    return (models[model].bundle if model in models else None) or model


def find_for_route(model: str, models: Mapping[str, ModelSettings], find: Find) -> Bundle:
    """The bundle that a route with this `model` uses."""
    with reraised(ModelError, SettingsError):
        return find(bundle_name(model, models))


def trials_of(model: str, table: ModelSettings, find: Find) -> list[Bundle]:
    """The trial bundles of a `[models.NAME]` table. Raises SettingsError unless all its bundles are for that model."""
    if table.bundle:
        _find_for(model, "bundle", table.bundle, find)
    elif model not in registry.TASKS:
        shipped = ", ".join(registry.TASKS)
        raise SettingsError(f"setting models.{model}: it needs a bundle, as the shipped models are only {shipped}")
    found = (_find_for(model, "trials", name, find) for name in table.trials)
    return list({bundle.digest: bundle for bundle in found}.values())


def check_findings(model: str, disabled: Collection[str], bundles: Iterable[Bundle]) -> None:
    """Raise SettingsError if a disabled finding is misspelt, or if one of the model's bundles has no other.

    A name of the shipped bundle is always accepted, so that a switch or a rollback needs no other change.
    """
    if not disabled:
        return
    key = f"setting models.{model}.disabled_findings"
    if classifier := registry.task(model).classifier:
        raise SettingsError(f"{key}: a draft follows its classifier, so put this in [models.{classifier}]")
    known = _findings(find_bundle(model)) if model in registry.TASKS else set()
    for bundle in (bundle for bundle in bundles if bundle.manifest.task == model):
        known |= _findings(bundle)
        if _findings(bundle).issubset(disabled):
            raise SettingsError(f"{key}: this leaves {bundle.manifest.name} no finding")
    if known and (unknown := set(disabled) - known):
        raise SettingsError(f"{key}: there is no finding {min(unknown)!r}. There are: {', '.join(sorted(known))}")


def _find_for(model: str, key: str, name: str, find: Find) -> Bundle:
    try:
        bundle = find(name)
    except ModelError as error:
        raise SettingsError(f"setting models.{model}.{key}: {error}") from error
    if (task := bundle.manifest.task) != model:
        raise SettingsError(f"setting models.{model}.{key}: {name} is a bundle for {task}, not for {model}")
    return bundle


def _findings(bundle: Bundle) -> set[str]:
    return {label.name for label in bundle.manifest.labels} if isinstance(bundle.manifest, Manifest) else set()
