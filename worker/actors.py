"""Who is acting: the person behind a command, or a worker process. The audit chain records both."""

import os
import pwd
import socket
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Actor:
    """The person on whose behalf a service acts."""

    name: str
    """What the audit chain records as `operator`."""


def logged_in() -> Actor:
    """The account that runs this process, and who became that account through sudo."""
    account = f"uid {os.getuid()}"
    with suppress(KeyError):  # A container's user may have no name.
        account = pwd.getpwuid(os.getuid()).pw_name
    name = f"{account}@{socket.gethostname()}"
    if sudo_user := os.environ.get("SUDO_USER"):
        name += f" (sudo by {sudo_user})"
    return Actor(name)


def process_name() -> str:
    """This process's ID and host, by which leases and heartbeats name a worker."""
    return f"{os.getpid()}@{socket.gethostname()}"
