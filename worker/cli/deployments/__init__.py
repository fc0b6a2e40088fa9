"""The commands that compare, switch and repair deployments."""

from worker.cli.deployments.reload import app
from worker.cli.deployments.repair import jobs_app
from worker.cli.deployments.trials import models_app

__all__ = ["app", "jobs_app", "models_app"]
