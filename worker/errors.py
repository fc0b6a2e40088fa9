"""Errors whose message is one line for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class ServiceError(Exception):
    """Something that wetread needs is not there: a port, the database, the broker."""


class DeviceError(ServiceError):
    """This process can no longer run models. CUDA does not recover from most errors, so only a new process can."""


class SettingsError(Exception):
    """The settings or the command line are wrong."""


@contextmanager
def as_usage_error(kind: type[Exception]) -> Iterator[None]:
    """Around the use of a name that the user gave."""
    try:
        yield
    except kind as error:
        raise SettingsError(str(error)) from error
