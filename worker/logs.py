"""Logging to standard error. No message names a patient."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from dicom_node.errors import PeerError, RefusedError
from dicom_node.privacy import silence_libraries
from models.errors import ModelError
from worker.errors import SettingsError, UnavailableError


def configure(level: str = "info", form: str = "text") -> None:
    """Set up logging. Only our own loggers follow `level`, since libraries at debug level print what they handle."""
    handler = logging.StreamHandler()
    handler.addFilter(_without_traceback)
    handler.setFormatter(_Json() if form == "json" else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    for package in ("dicom_node", "models", "worker"):
        logging.getLogger(package).setLevel(level.upper())
    silence_libraries()


class _Json(logging.Formatter):
    """Formats a record as one JSON object.

    Every message about a job begins with "job %d", which gives the `job` key.
    """

    def format(self, record: logging.LogRecord) -> str:
        about_job = str(record.msg).startswith("job %d") and isinstance(record.args, tuple)
        return json.dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "job": next(iter(record.args or ())) if about_job else None,
                "message": record.getMessage(),
            }
        )


def _without_traceback(record: logging.LogRecord) -> bool:
    """Remove a record's traceback. Celery logs one for each time limit and each lost connection."""
    record.exc_info = record.exc_text = None
    return True


def describe(error: BaseException) -> str:
    """One line about an error. If its text might quote a header, its type and its place in the code stand in."""
    if isinstance(error, OperationalError):
        cause = " ".join(str(error.orig).partition("\n")[0].split())
        return f"the database cannot be used: {cause}"
    if isinstance(error, PoolTimeoutError):
        return "the database cannot be used: every connection is busy"
    if isinstance(error, DBAPIError):
        return f"the database refused a statement ({type(error.orig).__name__})"
    if isinstance(error, OSError | ModelError | UnavailableError | SettingsError | PeerError | RefusedError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}"
