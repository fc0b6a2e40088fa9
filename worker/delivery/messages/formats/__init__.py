"""The formats of messages. Each is imported only when it is used, since their libraries are slow to load."""

from importlib import import_module
from typing import Protocol, cast

from worker.delivery.messages.content import Alert
from worker.settings.destinations import Destination


class MessageFormat(Protocol):
    """What the module of each kind of message has."""

    def encode(self, alert: Alert, destination: Destination) -> bytes:
        """The bytes of a message."""

    def send(self, destination: Destination, content: bytes) -> str:
        """Send a message, and return the receiver's acceptance in words.

        Raises InterruptedStoreError if the receiver may have it all the same. After any other error, it surely has not.
        """

    def probe(self, destination: Destination) -> str:
        """Try the receiver without sending a result, and say what was found. Raises if that fails."""


def of(destination: Destination) -> MessageFormat:
    """The format of a destination that gets messages."""
    return cast(MessageFormat, import_module(f"{__name__}.{destination.message_kind}"))
