"""`wetread models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models import progress
from models.errors import ModelError
from worker.cli.bundle_options import Model, Out, Tag
from worker.cli.common import Config, Json, print_json, print_table, start
from worker.errors import InvalidRequestError, reraised

if TYPE_CHECKING:
    from models.bundle.draft_manifest import DraftManifest
    from models.bundle.manifest import Manifest

app = typer.Typer()
models_app = typer.Typer(help="List, import and compare bundles, or fetch their backbones.", no_args_is_help=True)
app.add_typer(models_app, name="models")


@models_app.command("list")
def list_bundles(config: Config = None, json: Json = False) -> None:
    """List the shipped bundles, and any other that a route names."""
    from worker.admin.bundles import catalog

    bundles = catalog.known_bundles(start(config))
    if json:
        for bundle in bundles:
            about = bundle.manifest.model_dump(mode="json", include={"task", "labels", "figures"})
            print_json({"name": bundle.manifest.name, "digest": bundle.digest, "folder": str(bundle.folder), **about})
    else:
        rows = [(bundle.manifest.name, bundle.digest[:12], *_summary(bundle.manifest)) for bundle in bundles]
        print_table(("bundle", "digest", "findings assessed", "figure (95% interval)", "measured on"), rows)


@models_app.command()
@progress.shown()
def pull(
    folder: Annotated[Path, typer.Argument(help="Where to put them.", file_okay=False)] = Path("backbones"),
    config: Config = None,
) -> None:
    """Fetch the backbones of the shipped and the routed bundles, for a machine with no internet."""
    from worker.admin.bundles import catalog

    for backbone in progress.tracked(catalog.fetch_backbones(start(config), folder), "Fetching backbones"):
        print(f"Fetched {backbone.name}.")
    print(f"Copy {folder} to that machine, and name it there as the setting backbones_dir.")


def _summary(manifest: "Manifest | DraftManifest") -> tuple[str, str, str]:
    from models.bundle.draft_manifest import DraftManifest

    if isinstance(manifest, DraftManifest):
        drafts = manifest.figures[0]
        measured = f"{drafts.studies} {drafts.split} studies of {drafts.data}"
        return "its classifier's", f"macro F1 {drafts.model.finding_macro_f1}", measured
    assessed = sum(label.threshold is not None for label in manifest.labels)
    unvalidated = sum(label.unvalidated for label in manifest.labels)
    findings = f"{assessed} of {len(manifest.labels)}"
    if unvalidated:
        findings += f", {unvalidated} unvalidated"
    if not manifest.figures:
        return findings, "not measured here", ""
    figures = manifest.figures[0]
    return findings, f"mean AUC {figures.mean_auc}", f"{figures.images} {figures.split} images of {figures.data}"


@models_app.command("import")
@progress.shown()
def import_model(
    card: Annotated[Path, typer.Argument(help="The TOML file that describes the model.")], out: Out, tag: Tag = "site"
) -> None:
    """Make a bundle of your own model: an ONNX file, or a timm architecture with safetensors."""
    from models.training.importing.card import read_card
    from worker.admin.bundles import making

    start(None, "cpu", takes_file=False)
    new = making.NewBundle(out, tag)
    with reraised(ModelError, InvalidRequestError):
        described = read_card(card)
    with progress.bar("Importing the model"):
        made = making.import_model(described, card.parent, new)
    rows = [
        (number, one.name, (one.threshold or "not assessed") if one.reported else "not reported")
        for number, one in enumerate(described.labels, start=1)
    ]
    print_table(("output", "label", "threshold"), rows)
    if described.examples:
        print("Each example gets the scores that the card expects.")
    else:
        print("The card has no [[examples]], so the order of the labels and the [input] table could not be checked.")
    if not described.like:
        print("The card has no `like`, so any image is scored. Results say that suitability was not checked.")
    print("Flagged findings get a heat map." if made.heat_maps else "This network gives no heat maps.")
    print(
        f'Wrote {made.bundle.manifest.name} to {out}. Results say "not measured here" until you run wetread calibrate.'
    )


@models_app.command()
def enroll(
    model: Model,
    name: Annotated[str, typer.Argument(help="The new class, such as polyp.")],
    images: Annotated[list[Path], typer.Argument(help="One to five frames that show it.", exists=True, dir_okay=False)],
    out: Out,
    tag: Tag = "site",
) -> None:
    """Make a capsule bundle with one class more, from a few examples and with no training."""
    from worker.admin.bundles import making

    bundle = making.enrol(start(None, "cpu", takes_file=False), model, name, images, making.NewBundle(out, tag))
    print(
        f"Wrote {bundle.manifest.name} to {out}. "
        f"Results mark {making.class_name(name)} as unvalidated until you run wetread calibrate."
    )
