"""The commands that take labelled images: train, evaluate and calibrate."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from models.bundle import registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Aims, Label, Manifest
from models.errors import ModelError
from models.training.recipe import Recipe, choose_options
from worker.cli.common import Device, Json, print_json, start
from worker.cli.drafts import evaluate_drafts, print_draft_figures
from worker.cli.figures import print_figures
from worker.cli.making import Model, Out, Tag, check_new, load_model, load_reader
from worker.errors import SettingsError, as_usage_error

if TYPE_CHECKING:
    from models.data.examples import Example, Loader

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
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Device = None,
) -> None:
    """Train a bundle. Run the same command again to go on from the last finished epoch."""
    settings = start(None, device)
    check_new(out, tag)
    with as_usage_error(ModelError):
        options = choose_options(registry.task(task).module("options").PRESETS, preset, changes or ())
    recipe = Recipe(out.resolve(), tag, credit, caveat, options, seed, settings.worker.device)
    training = registry.task(task).training_module("train")
    _print_bundle(training.train(recipe, *_labelled(task, data, registry.task(task).restores)))
    print(f"Its checkpoints, in {recipe.checkpoint_dir}, can be deleted.")


@app.command()
def evaluate(
    model: Model,
    data: Data,
    split: Annotated[Literal["train", "val", "test", "all"], typer.Option(help="Which images to measure on.")] = "test",
    html: Annotated[Path | None, typer.Option(help="Write a page with the figures and plots to this file.")] = None,
    scores: Annotated[Path | None, typer.Option(help="Write each image's scores to this file, as JSON lines.")] = None,
    classifier: Annotated[str, typer.Option(help="For chest-report: the bundle that drafts are held to.")] = "chest",
    meteor: Annotated[bool, typer.Option("--meteor", help="For chest-report: add METEOR.")] = False,
    json: Json = False,
    device: Device = None,
) -> None:
    """Measure a bundle on labelled images, or on studies with reports."""
    reader = load_model(model, device)

    from models.data.examples import SPLITS, by_source
    from models.evaluation.classifiers import Evaluation
    from models.evaluation.page import evaluation_page
    from models.inference.classifier import Classifier

    splits = SPLITS if split == "all" else (split,)
    if not isinstance(reader, Classifier):
        if html or scores:
            raise SettingsError("--html and --scores are for classifiers")
        if (held_to := load_reader(classifier, device)).manifest.task != "chest":
            raise SettingsError(f"drafts are held to a chest bundle, not to {held_to.manifest.name}")
        evaluate_drafts(reader, held_to, data, splits, meteor, json)
        return
    manifest = reader.manifest
    examples, load = _labelled(manifest.task, data, manifest.preprocessing.restores, manifest.labels)
    if not (parts := by_source(examples, *splits)):
        raise SettingsError(f"no image is in the {split} split")
    measured = []
    with (
        (scores or Path(os.devnull)).open("w", encoding="utf-8") as lines,
        (html or Path(os.devnull)).open("w", encoding="utf-8") as page,
    ):
        for part in parts:
            evaluation = Evaluation.run(reader, part, load)
            for example, verdict in zip(part, evaluation.verdicts, strict=True):
                named = {label.name: score for label, score in zip(manifest.labels, verdict.scores, strict=True)}
                about = {"data": example.source, "image": example.image, "classes": example.classes}
                print_json(about | {"declined": verdict.refusal, "scores": named}, lines)
            figures = evaluation.figures(manifest.labels)
            (print_json(figures.model_dump()) if json else print_figures(manifest, figures))
            measured.append((evaluation, figures))
        if html:
            page.write(evaluation_page(reader, measured))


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
    check_new(out, tag)
    reader = load_reader(model, device)
    manifest = reader.manifest
    aims = {"normal_flagged": normal_flagged, "normal_listed": normal_listed, "flags_right": flags_right}
    aim = _aim(manifest, sensitivity, {name: share for name, share in aims.items() if share is not None})

    from models.training import calibration

    examples, load = _labelled(manifest.task, data, manifest.preprocessing.restores, manifest.labels)
    _print_bundle(calibration.calibrate(reader, examples, load, out, tag, aim))


def _aim(manifest: Manifest, sensitivity: float | None, aims: dict[str, float]) -> float | Aims:
    """What the user asks for, and the bundle's own aim in all else."""
    if (own := manifest.thresholds.sensitivity) is not None:
        if aims:
            raise SettingsError(f"the threshold of {manifest.task} is chosen for a sensitivity: use --sensitivity")
        return sensitivity or own
    if sensitivity:
        raise SettingsError(f"{manifest.task} has many findings, whose thresholds share a budget: use --normal-flagged")
    chosen = (manifest.thresholds.aims or Aims()).model_copy(update=aims)
    if chosen.normal_listed < chosen.normal_flagged:
        raise SettingsError(f"--normal-listed is {chosen.normal_listed}, and cannot be under --normal-flagged")
    return chosen


def _labelled(
    name: str, data: list[Path], restored: bool, labels: Sequence[Label] = ()
) -> tuple[list["Example"], "Loader"]:
    from models.data.sources import read_examples
    from worker.admin.bundles.pictures import load_picture, patient_of

    task = registry.task(name)
    load = partial(load_picture, colour=task.colour, restored=restored)
    if task.classifier:
        return task.module("studies").read_studies(data, patient_of), load
    vocabulary = task.module("labels").VOCABULARY | {label.name: label.name for label in labels}
    return read_examples(data, vocabulary, patient_of), load


def _print_bundle(bundle: Bundle) -> None:
    if isinstance(manifest := bundle.manifest, Manifest):
        for figures in manifest.figures:
            print_figures(manifest, figures)
    else:
        for draft_figures in manifest.figures:
            print_draft_figures(manifest.name, draft_figures)
    print(f"Wrote {bundle.manifest.name} to {bundle.folder}.")
