"""Keeping patient data out of logs. pydicom and pynetdicom quote invalid values in their logs and warnings."""

import logging
import warnings

from pydicom import config
from pynetdicom import _config

log = logging.getLogger(__name__)


def silence_libraries() -> None:
    """Turn off the DICOM libraries' logs and validation warnings. Call it once in each process.

    A warning is still logged at debug level, with its file and line but without its text.
    """
    config.settings.reading_validation_mode = config.IGNORE
    config.settings.writing_validation_mode = config.IGNORE
    _config.LOG_HANDLER_LEVEL = "none"
    for name in ("pydicom", "pynetdicom"):
        library = logging.getLogger(name)
        library.handlers = [logging.NullHandler()]
        library.propagate = False
    warnings.showwarning = lambda message, category, filename, lineno, *_: log.debug(
        "%s at %s:%d", category.__name__, filename, lineno
    )
