"""The errors for a faulty object or peer. No message holds a patient's name, ID or birth date."""

from collections.abc import Iterator
from contextlib import contextmanager

PIXELS_MISSING = "the pixel data is missing or cut short"
CUT_SHORT = "the compressed stream is cut short"
WRONG_SIZE = "the compressed image is not of the size that the header states"
"""The messages of our decoders. They are recognised by their text, because pydicom passes on nothing else."""
_KNOWN_CAUSES = (CUT_SHORT, WRONG_SIZE, "number of bytes of pixel data is less than expected")


class UnreadableError(Exception):
    """The object is damaged, or exceeds a limit."""


class NotDicomError(UnreadableError):
    """The file is not a DICOM object."""


class IndexFileError(NotDicomError):
    """The file is a DICOMDIR, which belongs to no study."""


class UnsupportedError(Exception):
    """The object is valid, but is not of a kind that the model reads."""


class PeerError(Exception):
    """The peer cannot be reached, or broke off the connection."""


class RefusedError(Exception):
    """The peer was reached, but did not accept this object."""


class InterruptedStoreError(RefusedError):
    """The peer aborted, crashed or stopped answering during this object. The next one needs a new connection."""


class NoRoomError(RefusedError):
    """The peer says that it is out of resources. This object may not be the cause."""


class UnsendableError(RefusedError):
    """The object cannot be sent to this peer, and a retry would fail in the same way."""


@contextmanager
def decoding() -> Iterator[None]:
    """Turn any error of a decoder into `UnreadableError`, with a message that quotes nothing of the object.

    Each codec has its own errors. Those of the machine, such as a lack of memory or a failing disk, pass unchanged.
    """
    try:
        yield
    except (UnreadableError, UnsupportedError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        # A library's message can quote the object, and this one goes into the audit chain.
        cause = next((known for known in _KNOWN_CAUSES if known in str(error)), type(error).__name__)
        raise UnreadableError(f"the pixels cannot be decoded: {cause}") from error
