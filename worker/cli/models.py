"""`wetread models`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from models.bundle import backbones
from models.bundle.draft_manifest import DraftManifest
from models.bundle.folders import Bundle, shipped_bundles
from models.bundle.manifest import Manifest
from models.data.layouts.tables import word
from worker.cli.common import Config, Json, print_json, print_table, start
from worker.cli.making import Model, Out, Tag, check_new, load_reader
from worker.errors import SettingsError
from worker.routing.router import Router
from worker.settings import Settings
from worker.storage import atomic

app = typer.Typer()
models_app = typer.Typer(help="List the bundles, fetch their backbones, or teach one a class.", no_args_is_help=True)
app.add_typer(models_app, name="models")


@models_app.command("list")
def list_bundles(config: Config = None, json: Json = False) -> None:
    """List the shipped bundles, and any other that a route names."""
    bundles = {bundle.digest: bundle for bundle in shipped_bundles()} | _routed(start(config))
    rows = []
    for digest, bundle in bundles.items():
        manifest = bundle.manifest
        if json:
            about = manifest.model_dump(mode="json", include={"task", "labels", "figures"})
            print_json({"name": manifest.name, "digest": digest, "folder": str(bundle.folder), **about})
        rows.append((manifest.name, digest[:12], *_summary(manifest)))
    if not json:
        print_table(("bundle", "digest", "findings assessed", "figure (95% interval)", "measured on"), rows)


@models_app.command()
def pull(
    folder: Annotated[Path, typer.Argument(help="Where to put them.", file_okay=False)] = Path("backbones"),
    config: Config = None,
) -> None:
    """Fetch the backbones of the shipped and the routed bundles, for a machine with no internet."""
    settings = start(config)
    bundles = [*shipped_bundles(), *_routed(settings).values()]
    for backbone in dict.fromkeys(bundle.manifest.backbone for bundle in bundles):
        atomic.write(
            folder / settings.data_folder.backbone(backbone.sha256).name, backbones.verified(backbone).read_bytes()
        )
        print(f"Fetched {backbone.name}.")
    print(f"Copy {folder} to that machine, and name it there as the setting backbones_dir.")


def _routed(settings: Settings) -> dict[str, Bundle]:
    return Router(settings.routes, find=settings.data_folder.routed_bundle).bundles


def _summary(manifest: Manifest | DraftManifest) -> tuple[str, str, str]:
    if isinstance(manifest, DraftManifest):
        drafts = manifest.figures[0]
        measured = f"{drafts.studies} {drafts.split} studies of {drafts.data}"
        return "its classifier's", f"macro F1 {drafts.model.finding_macro_f1}", measured
    figures, assessed = manifest.figures[0], sum(label.threshold is not None for label in manifest.labels)
    unvalidated = sum(label.unvalidated for label in manifest.labels)
    findings = f"{assessed} of {len(manifest.labels)}" + f", {unvalidated} unvalidated" * bool(unvalidated)
    return findings, f"mean AUC {figures.mean_auc}", f"{figures.images} {figures.split} images of {figures.data}"


@models_app.command()
def enroll(
    model: Model,
    name: Annotated[str, typer.Argument(help="The new class, such as polyp.")],
    images: Annotated[list[Path], typer.Argument(help="One to five frames that show it.", exists=True, dir_okay=False)],
    out: Out,
    tag: Tag = "site",
) -> None:
    """Make a capsule bundle with one class more, from a few examples and with no training."""
    check_new(out, tag)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,47}", name := word(name)):
        raise SettingsError("a class's name is up to 48 letters, digits, spaces and _, and starts with a letter")
    reader = load_reader(model, "cpu")
    manifest = reader.manifest
    if manifest.task != "capsule":
        raise SettingsError(f"{manifest.task} cannot take on a class from examples; capsule can")

    from models.training.capsule.enrolment import enrol
    from worker.admin.bundles.pictures import load_picture

    examples = {str(path): load_picture(path, colour=True) for path in images}
    bundle = enrol(reader, start(None).data_folder.find_backbone(manifest.backbone), name, examples, out, tag)
    print(f"Wrote {bundle.manifest.name} to {out}. Results mark {name} as unvalidated until you run wetread calibrate.")
