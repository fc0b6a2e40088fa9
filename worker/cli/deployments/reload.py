"""`wetread reload`."""

from functools import partial

import typer

from worker.cli.common import Config, open_service
from worker.errors import SettingsError

app = typer.Typer()


@app.command()
def reload(config: Config = None) -> None:
    """Have every running process take in new routes, bundles and destinations. SIGHUP does the same."""
    from worker.admin.deployments.reloads import ReloadService
    from worker.admin.preflight import try_bundle

    try:
        service = open_service(ReloadService, config, device="cpu")  # The workers need the GPU's memory.
        outcome = service.reload(partial(try_bundle, service.settings))
    except SettingsError as error:
        raise SettingsError(f"{error}. Nothing was reloaded, and the old settings stay") from error
    for process, refusal in outcome.answers.items():
        print(f"NOT RELOADED: {process}: {refusal}" if refusal else f"Reloaded {process}.")
    for switch in outcome.switches:
        print(f"Switched {switch.event.model}: {'; '.join(switch.changes)}.")
    for difference in outcome.differences:
        print(f"ATTENTION: {difference}")
    raise typer.Exit(0 if outcome.answers and not any(outcome.answers.values()) else 1)
