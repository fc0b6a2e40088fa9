"""`wetread models`."""

import typer

from models.bundles import shipped_bundles
from worker.cli.common import Config, Json, print_json, print_table, start
from worker.router import Router

app = typer.Typer()
models_app = typer.Typer(help="Look at the bundles.", no_args_is_help=True)
app.add_typer(models_app, name="models")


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
