"""What can go wrong with an object or a peer. No message holds a patient's name, ID or birth date."""


class UnreadableError(Exception):
    """The object is damaged, or past a limit."""


class NotDicomError(UnreadableError):
    """The file is something else altogether."""


class UnsupportedError(Exception):
    """The object is sound, but is not one grey picture."""


class PeerError(Exception):
    """The other node cannot be reached, or broke off."""


class RefusedError(Exception):
    """The other node is there, but did not take this object."""
