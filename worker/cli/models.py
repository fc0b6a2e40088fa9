"""`wetread models`."""

from pathlib import Path
from typing import Annotated

import typer

from models.bundle.draft_manifest import DraftManifest
from models.bundle.manifest import Manifest
from worker.admin.bundles import catalog, making
from worker.cli.bundle_options import Model, Out, Tag
from worker.cli.common import Config, Json, print_json, print_table, start

app = typer.Typer()
models_app = typer.Typer(help="List the bundles, fetch their backbones, or teach one a class.", no_args_is_help=True)
app.add_typer(models_app, name="models")


@models_app.command("list")
def list_bundles(config: Config = None, json: Json = False) -> None:
    """List the shipped bundles, and any other that a route names."""
    bundles = catalog.known_bundles(start(config))
    if json:
        for bundle in bundles:
            about = bundle.manifest.model_dump(mode="json", include={"task", "labels", "figures"})
            print_json({"name": bundle.manifest.name, "digest": bundle.digest, "folder": str(bundle.folder), **about})
    else:
        rows = [(bundle.manifest.name, bundle.digest[:12], *_summary(bundle.manifest)) for bundle in bundles]
        print_table(("bundle", "digest", "findings assessed", "figure (95% interval)", "measured on"), rows)


@models_app.command()
def pull(
    folder: Annotated[Path, typer.Argument(help="Where to put them.", file_okay=False)] = Path("backbones"),
    config: Config = None,
) -> None:
    """Fetch the backbones of the shipped and the routed bundles, for a machine with no internet."""
    for backbone in catalog.fetch_backbones(start(config), folder):
        print(f"Fetched {backbone.name}.")
    print(f"Copy {folder} to that machine, and name it there as the setting backbones_dir.")


def _summary(manifest: Manifest | DraftManifest) -> tuple[str, str, str]:
    if isinstance(manifest, DraftManifest):
        drafts = manifest.figures[0]
        measured = f"{drafts.studies} {drafts.split} studies of {drafts.data}"
        return "its classifier's", f"macro F1 {drafts.model.finding_macro_f1}", measured
    figures, assessed = manifest.figures[0], sum(label.threshold is not None for label in manifest.labels)
    unvalidated = sum(label.unvalidated for label in manifest.labels)
    findings = f"{assessed} of {len(manifest.labels)}"
    if unvalidated:
        findings += f", {unvalidated} unvalidated"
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
    bundle = making.enrol(start(None, "cpu"), model, name, images, making.NewBundle(out, tag))
    print(
        f"Wrote {bundle.manifest.name} to {out}. "
        f"Results mark {making.class_name(name)} as unvalidated until you run wetread calibrate."
    )
