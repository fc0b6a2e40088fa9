"""What can go wrong with an object or a peer. No message holds a patient's name, ID or birth date."""

from collections.abc import Iterator
from contextlib import contextmanager

CUT_SHORT = "the compressed stream is cut short"
WRONG_SIZE = "the compressed image is not of the size that the header states"
"""What our decoders say. pydicom passes on only the text of their errors."""
_KNOWN_CAUSES = (CUT_SHORT, WRONG_SIZE, "number of bytes of pixel data is less than expected")


class UnreadableError(Exception):
    """The object is damaged, or past a limit."""


class NotDicomError(UnreadableError):
    """The file is something else altogether."""


class IndexFileError(NotDicomError):
    """A DICOMDIR, which belongs to no study."""


class UnsupportedError(Exception):
    """The object is sound, but is not what the model reads."""


class PeerError(Exception):
    """The other node cannot be reached, or broke off."""


class RefusedError(Exception):
    """The other node is there, but did not take this object."""


class InterruptedStoreError(RefusedError):
    """The other node aborted, crashed or fell silent over this object. The next one needs a new connection."""


class NoRoomError(RefusedError):
    """The other node says that it is out of resources, which may be no fault of this object."""


class UnsendableError(RefusedError):
    """Another try would end the same way."""


@contextmanager
def decoding() -> Iterator[None]:
    """Each codec has errors of its own. All but the machine's mean that the object is damaged."""
    try:
        yield
    except (UnreadableError, UnsupportedError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        # A library's own words can quote the object, and this message goes into the audit chain.
        cause = next((known for known in _KNOWN_CAUSES if known in str(error)), type(error).__name__)
        raise UnreadableError(f"the pixels cannot be decoded: {cause}") from error
