"""Who is acting, for the audit chain."""

import os
import pwd
import socket
from contextlib import suppress


def operator() -> str:
    """The account that the system vouches for, and who became it through sudo."""
    account = f"uid {os.getuid()}"
    with suppress(KeyError):  # A container's user may have no name.
        account = pwd.getpwuid(os.getuid()).pw_name
    sudo = os.environ.get("SUDO_USER")
    return f"{account}@{socket.gethostname()}" + (f" (sudo by {sudo})" if sudo else "")


def process() -> str:
    return f"{os.getpid()}@{socket.gethostname()}"
