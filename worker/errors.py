"""The errors that wetread reports to its user as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class WetreadError(Exception):
    """An error whose message is written for the user. A command prints it and ends with `exit_status`."""

    exit_status = 1


class UnavailableError(WetreadError):
    """Something that wetread needs cannot be used, such as a port, the database or the broker."""


class DeviceError(UnavailableError):
    """This process can no longer run models. CUDA does not recover from most errors, so only a new process can."""


class NoMatchError(WetreadError):
    """A search for a study or a patient found none."""


class ChangedRecordError(WetreadError):
    """An audit record no longer fits its hash."""


class SettingsError(WetreadError):
    """The settings are wrong, or name something that does not exist."""

    exit_status = 2


class InvalidRequestError(WetreadError):
    """The arguments of a command, or of a call to a service, are wrong."""

    exit_status = 2


class NotFoundError(InvalidRequestError):
    """A request names a job, a replay, a destination or a file that does not exist."""


class ConflictError(InvalidRequestError):
    """A request does not fit the present state, such as the retry of a job that has succeeded."""


@contextmanager
def reraised(caught: type[Exception], raised: type[WetreadError]) -> Iterator[None]:
    """Turn one kind of error into another with the same message, for example where the user gave a wrong name."""
    try:
        yield
    except caught as error:
        raise raised(str(error)) from error
