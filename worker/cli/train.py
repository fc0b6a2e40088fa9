"""The commands that take labelled images: train, evaluate and calibrate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from models.bundle import registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Manifest
from models.training.recipe import Recipe
from worker.admin.bundles import making
from worker.cli.bundle_options import Model, Out, Tag, load_classifier, load_model
from worker.cli.common import Device, Json, print_json, start
from worker.cli.drafts import print_draft_evaluation, print_draft_figures
from worker.cli.figures import print_figures
from worker.errors import InvalidRequestError

app = typer.Typer()

Data = Annotated[list[Path], typer.Argument(help="Folders or zip files of labelled images.")]
Share = float | None


def _share(meaning: str) -> object:
    return typer.Option(min=0, max=1, help=f"{meaning} From 0 to 1. The default is the bundle's.")


@app.command()
def train(
    task: Annotated[str, typer.Argument(help=f"The model to train: {', '.join(registry.TASKS)}.")],
    data: Data,
    out: Out,
    tag: Tag = "site",
    credit: Annotated[str, typer.Option(help="Whose data this is, and its licence.")] = "Not stated.",
    caveat: Annotated[str | None, typer.Option(help="A sentence on where it fails, for every result.")] = None,
    preset: Annotated[str, typer.Option(help="The options to start from.")] = "shipped",
    changes: Annotated[list[str] | None, typer.Option("--set", help="An option, as NAME=VALUE. Repeatable.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="Another ViT to start from: a timm name, a Hugging Face repository or a folder.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Device = None,
) -> None:
    """Train a bundle. Run the same command again to go on from the last finished epoch."""
    settings, new = start(None, device), making.NewBundle(out, tag)
    options = making.task_options(task, preset, changes or ())
    vit = making.vit_backbone(backbone, options) if backbone else None
    recipe = Recipe(new.folder.resolve(), new.tag, credit, caveat, options, seed, settings.worker.device, vit)
    _print_bundle(making.train(task, data, recipe))
    print(f"Its checkpoints, in {recipe.checkpoint_dir}, can be deleted.")


@app.command()
def evaluate(
    model: Model,
    data: Data,
    split: Annotated[Literal["train", "val", "test", "all"], typer.Option(help="Which images to measure on.")] = "test",
    html: Annotated[Path | None, typer.Option(help="Write a page with the figures and plots to this file.")] = None,
    scores: Annotated[Path | None, typer.Option(help="Write each image's scores to this file, as JSON lines.")] = None,
    classifier: Annotated[
        str | None, typer.Option(help="For chest-report: its classifier, if not the shipped one.")
    ] = None,
    meteor: Annotated[bool, typer.Option("--meteor", help="For chest-report: add METEOR.")] = False,
    json: Json = False,
    device: Device = None,
) -> None:
    """Measure a bundle on labelled images, or on studies with reports."""
    loaded = load_model(model, device)

    from models.inference.classifier import Classifier
    from worker.admin.bundles.measuring import evaluate_classifier, evaluate_drafter

    if isinstance(loaded, Classifier):
        for figures in evaluate_classifier(loaded, data, split, html, scores):
            if json:
                print_json(figures.model_dump())
            else:
                print_figures(loaded.manifest, figures)
        return
    if html or scores:
        raise InvalidRequestError("--html and --scores are for classifiers")
    held_to = load_classifier(classifier or str(registry.task(loaded.manifest.task).classifier), device)
    for evaluation in evaluate_drafter(loaded, held_to, data, split, meteor):
        if json:
            print_json(evaluation.model_dump())
        else:
            print_draft_evaluation(loaded.manifest.name, evaluation)


@app.command()
def calibrate(
    model: Model,
    data: Data,
    out: Out,
    tag: Tag = "site",
    sensitivity: Annotated[
        float | None, typer.Option(min=0.01, max=1, help="For a one-finding model. The default is the bundle's.")
    ] = None,
    normal_flagged: Annotated[Share, _share("For chest: the most of the normal films that may get a flag.")] = None,
    normal_listed: Annotated[Share, _share("For chest: the same, for a flag or a borderline finding.")] = None,
    flags_right: Annotated[Share, _share("For chest: the share of each finding's flags that must be right.")] = None,
    device: Device = None,
) -> None:
    """Make a bundle with the same weights, and with thresholds and figures from your own images."""
    given = {"normal_flagged": normal_flagged, "normal_listed": normal_listed, "flags_right": flags_right}
    aims = {name: share for name, share in given.items() if share is not None}
    new = making.NewBundle(out, tag)
    _print_bundle(making.calibrate(start(None, device), model, data, new, sensitivity, aims))


def _print_bundle(bundle: Bundle) -> None:
    manifest = bundle.manifest
    if isinstance(manifest, Manifest):
        for figures in manifest.figures:
            print_figures(manifest, figures)
    else:
        for draft_figures in manifest.figures:
            print_draft_figures(manifest.name, draft_figures)
    print(f"Wrote {bundle.manifest.name} to {bundle.folder}.")
