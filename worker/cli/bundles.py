"""The commands about models: list, train and evaluate."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from models import registry
from models.bundles import find_bundle, shipped_bundles
from models.errors import ModelError
from models.manifest import WORD, Figures, Manifest
from models.recipe import Recipe
from worker.cli.common import Config, Device, Json, print_json, print_table, start
from worker.errors import SettingsError, as_usage_error
from worker.router import Router

app = typer.Typer()
models_app = typer.Typer(help="Look at the bundles.", no_args_is_help=True)
app.add_typer(models_app, name="models")

Data = Annotated[list[Path], typer.Argument(help="Folders or zip files, each with a labels.csv.")]


@models_app.command("list")
def list_bundles(config: Config = None, json: Json = False) -> None:
    """List the shipped bundles, and any other that a route names."""
    bundles = {bundle.digest: bundle for bundle in shipped_bundles()} | Router(start(config).routes).bundles
    rows = []
    for digest, bundle in bundles.items():
        manifest, figures = bundle.manifest, bundle.manifest.figures[0]
        if json:
            about = manifest.model_dump(mode="json", include={"task", "labels", "figures"})
            print_json({"name": manifest.name, "digest": digest, "folder": str(bundle.folder), **about})
        assessed = sum(label.threshold is not None for label in manifest.labels)
        measured = f"{figures.images} {figures.split} images of {figures.data}"
        rows.append((manifest.name, digest[:12], f"{assessed} of {len(manifest.labels)}", figures.mean_auc, measured))
    if not json:
        print_table(("bundle", "digest", "findings assessed", "mean AUC (95% interval)", "measured on"), rows)


@app.command()
def train(
    task: Annotated[str, typer.Argument(help="The model to train: chest.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder to create for the bundle.")],
    tag: Annotated[str, typer.Option(help="The bundle is called TASK.TAG.")] = "site",
    credit: Annotated[str, typer.Option(help="Whose data this is, and its licence.")] = "Not stated.",
    coarse_epochs: Annotated[int, typer.Option(min=0, help="Epochs on all images at low resolution.")] = 4,
    epochs: Annotated[int, typer.Option(min=1, help="Epochs on the sharp images after those.")] = 4,
    corpus: Annotated[Path | None, typer.Option(help="More text for Word2Vec, one sentence a line.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Device = None,
) -> None:
    """Train a bundle. Run the same command again to go on from the last finished epoch."""
    settings = start(None, device)
    if out.exists():
        raise SettingsError(f"{out} exists already, and a bundle is never overwritten")
    if not re.fullmatch(WORD, tag):
        raise SettingsError("a tag is up to 24 lower-case letters, digits, - and _")
    with as_usage_error(ModelError):
        chosen = registry.task(task)
    text = corpus.read_text(encoding="utf-8-sig", errors="replace") if corpus else None
    recipe = Recipe(tuple(data), out.resolve(), tag, credit, coarse_epochs, epochs, text, seed, settings.worker.device)

    from worker.pictures import load_picture

    bundle = chosen.module("training").train(recipe, load_picture)
    for figures in bundle.manifest.figures:
        _print_figures(bundle.manifest, figures)
    print(f"Wrote {bundle.manifest.name} to {out}. Its checkpoints, in {recipe.checkpoint_dir}, can be deleted.")


@app.command()
def evaluate(
    model: Annotated[str, typer.Argument(help="A model, a bundle's name or its folder.")],
    data: Data,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    scores: Annotated[Path | None, typer.Option(help="Write each image's scores to this file, as JSON lines.")] = None,
    json: Json = False,
    device: Device = None,
) -> None:
    """Measure a bundle on labelled images."""
    settings = start(None, device)
    with as_usage_error(ModelError):
        bundle = find_bundle(model)

    from models import backbones
    from models.datasets import NO_FINDING, read_examples
    from models.evaluation import Evaluation, by_source
    from models.reader import Reader, choose_device
    from worker.pictures import load_picture

    manifest = bundle.manifest
    names = [label.name for label in manifest.labels]
    if not (parts := by_source(read_examples(data, [*names, NO_FINDING]), split)):
        raise SettingsError(f"no image is in the split {split!r}")
    reader = Reader(bundle, backbones.verified(manifest.backbone), choose_device(settings.worker.device))
    with (scores or Path(os.devnull)).open("w", encoding="utf-8") as stream:
        for part in parts:
            evaluation = Evaluation.run(reader, part, load_picture)
            for example, verdict in zip(part, evaluation.verdicts, strict=True):
                named = dict(zip(names, verdict.scores, strict=True))
                row = {"data": example.source, "image": example.image, "declined": verdict.refusal, "scores": named}
                print_json(row, stream)
            figures = evaluation.figures(manifest.labels)
            (print_json(figures.model_dump()) if json else _print_figures(manifest, figures))


def _print_figures(manifest: Manifest, figures: Figures) -> None:
    print(f"{manifest.name} on {figures.images} {figures.split} images of {figures.data}")
    rows = [
        (label.name, got.positives, got.auc, label.threshold or "not assessed", got.sensitivity, got.specificity)
        for label, got in zip(manifest.labels, figures.labels.values(), strict=True)
    ]
    print_table(("finding", "positives", "AUC (95% interval)", "threshold", "sensitivity", "specificity"), rows)
    print(f"Mean AUC {figures.mean_auc}. The check of the pixels would decline {figures.declined} of these images.")
    if figures.flags_without_finding is not None:
        print(f"An image with no finding gets {figures.flags_without_finding:.2f} flags on average.")
    print()
