"""The commands that take labelled images: train, evaluate and calibrate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from models import progress
from models.bundle import registry
from models.errors import ModelError
from worker import actors
from worker.cli.bundle_options import Model, Out, Tag
from worker.cli.common import Config, Device, Json, print_json, start
from worker.errors import InvalidRequestError, NotFoundError, reraised

if TYPE_CHECKING:
    from models.bundle.folders import Bundle
    from models.data.examples import Example
    from worker.settings import Settings

app = typer.Typer()

Data = Annotated[list[Path] | None, typer.Argument(help="Folders or zip files of labelled images.")]
FromFeedback = Annotated[
    bool, typer.Option("--from-feedback", help="Use the studies that readers have judged, from the daemon's data.")
]
Share = float | None


def _share(meaning: str) -> object:
    return typer.Option(min=0, max=1, help=f"{meaning} From 0 to 1. The default is the bundle's.")


@app.command()
@progress.shown()
def train(
    task: Annotated[str, typer.Argument(help=f"The model to train: {', '.join(registry.TASKS)}.")],
    out: Out,
    data: Data = None,
    from_feedback: FromFeedback = False,
    tag: Tag = "site",
    credit: Annotated[str, typer.Option(help="Whose data this is, and its licence.")] = "Not stated.",
    caveat: Annotated[str | None, typer.Option(help="A sentence on where it fails, for every result.")] = None,
    preset: Annotated[str, typer.Option(help="The options to start from.")] = "shipped",
    changes: Annotated[list[str] | None, typer.Option("--set", help="An option, as NAME=VALUE. Repeatable.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="Another ViT to start from: a timm name, a Hugging Face repository or a folder.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    config: Config = None,
    device: Device = None,
) -> None:
    """Train a bundle. Run the same command again to go on from the last finished epoch."""
    from models.training.recipe import Recipe
    from worker.admin.bundles import making

    settings, new = _settings(config, device, data, from_feedback), making.NewBundle(out, tag)
    options = making.task_options(task, preset, changes or ())
    vit = making.vit_backbone(backbone, options) if backbone else None
    recipe = Recipe(new.folder.resolve(), new.tag, credit, caveat, options, seed, settings.worker.device, vit)
    feedback = _feedback(settings, task, whole_only=True) if from_feedback else ()
    _print_bundle(making.train(task, data or [], recipe, feedback))
    print(f"Its checkpoints, in {recipe.checkpoint_dir}, can be deleted.")


@app.command()
@progress.shown()
def evaluate(
    model: Model,
    data: Data = None,
    from_feedback: FromFeedback = False,
    split: Annotated[
        Literal["train", "val", "test", "all"] | None,
        typer.Option(
            help="Which images to measure on. The default is test, and all feedback that the bundle never saw."
        ),
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page with the figures and plots to this file.")] = None,
    scores: Annotated[Path | None, typer.Option(help="Write each image's scores to this file, as JSON lines.")] = None,
    classifier: Annotated[
        str | None, typer.Option(help="For chest-report: its classifier, if not the shipped one.")
    ] = None,
    meteor: Annotated[bool, typer.Option("--meteor", help="For chest-report: add METEOR.")] = False,
    json: Json = False,
    config: Config = None,
    device: Device = None,
) -> None:
    """Measure a bundle on labelled images, or on studies with reports."""
    from worker.admin.bundles import catalog
    from worker.cli.drafts import print_draft_evaluation
    from worker.cli.figures import print_figures
    from worker.routing.bundles import bundle_name

    settings = _settings(config, device, data, from_feedback)
    model, data = bundle_name(model, settings.models), data or []
    feedback = _feedback(settings, _task_of(model)) if from_feedback else ()
    loaded = catalog.load_model(settings, model)

    from models.inference.classifier import Classifier
    from worker.admin.bundles.measuring import evaluate_classifier, evaluate_drafter

    if isinstance(loaded, Classifier):
        for figures in evaluate_classifier(loaded, data, split, html, scores, feedback):
            if json:
                print_json(figures.model_dump())
            else:
                print_figures(loaded.manifest, figures)
        return
    if html or scores:
        raise InvalidRequestError("--html and --scores are for classifiers")
    held_to = catalog.load_classifier(settings, classifier or str(registry.task(loaded.manifest.task).classifier))
    for evaluation in evaluate_drafter(loaded, held_to, data, split or "test", meteor):
        if json:
            print_json(evaluation.model_dump())
        else:
            print_draft_evaluation(loaded.manifest.name, evaluation)


@app.command()
@progress.shown()
def calibrate(
    model: Model,
    out: Out,
    data: Data = None,
    from_feedback: FromFeedback = False,
    tag: Tag = "site",
    sensitivity: Annotated[
        float | None, typer.Option(min=0.01, max=1, help="For a one-finding model. The default is the bundle's.")
    ] = None,
    listed_sensitivity: Annotated[
        float | None, typer.Option(min=0.01, max=1, help="The same, for a finding that is flagged or borderline.")
    ] = None,
    normal_flagged: Annotated[Share, _share("For chest: the most of the normal films that may get a flag.")] = None,
    normal_listed: Annotated[Share, _share("For chest: the same, for a flag or a borderline finding.")] = None,
    flags_right: Annotated[Share, _share("For chest: the share of each finding's flags that must be right.")] = None,
    config: Config = None,
    device: Device = None,
) -> None:
    """Make a bundle with the same weights, and with thresholds and figures from your own images."""
    from worker.admin.bundles import making
    from worker.routing.bundles import bundle_name

    given = {"normal_flagged": normal_flagged, "normal_listed": normal_listed, "flags_right": flags_right}
    aims = {name: share for name, share in given.items() if share is not None}
    new = making.NewBundle(out, tag)
    settings = _settings(config, device, data, from_feedback)
    model = bundle_name(model, settings.models)
    feedback = _feedback(settings, _task_of(model)) if from_feedback else ()
    _print_bundle(making.calibrate(settings, model, data or [], new, sensitivity, aims, feedback, listed_sensitivity))


def _settings(config: Path | None, device: str | None, data: list[Path] | None, from_feedback: bool) -> "Settings":
    """The daemon's settings for --from-feedback. Data sets alone need none, and so work on any machine."""
    if not (data or from_feedback):
        raise InvalidRequestError("give folders or zip files of labelled images, or --from-feedback, or both")
    return start(config if from_feedback else None, device, takes_file=from_feedback)


def _task_of(model: str) -> str:
    from models.bundle.folders import find_bundle

    with reraised(ModelError, NotFoundError):
        return find_bundle(model).manifest.task


def _feedback(settings: "Settings", task: str, whole_only: bool = False) -> list["Example"]:
    from worker.admin.feedback.examples import FeedbackExampleService

    if registry.task(task).classifier:
        raise InvalidRequestError(f"readers judge findings, and {task} needs reports")
    return FeedbackExampleService.open(settings, actors.logged_in()).examples(task, whole_only)


def _print_bundle(bundle: "Bundle") -> None:
    from models.bundle.manifest import Manifest
    from worker.cli.drafts import print_draft_figures
    from worker.cli.figures import print_figures

    manifest = bundle.manifest
    if isinstance(manifest, Manifest):
        for figures in manifest.figures:
            print_figures(manifest, figures)
    else:
        for draft_figures in manifest.figures:
            print_draft_figures(manifest.name, draft_figures)
    print(f"Wrote {bundle.manifest.name} to {bundle.folder}.")
