"""A bare pynetdicom listener that syncs: it writes each object's bytes, then syncs the file and its folder.

It parses and records nothing. It is tuned with pynetdicom's own settings: long PDUs, no log handlers, no Nagle delay.

python -m benchmarks.speed.yardsticks.bare_listener PORT FOLDER
"""

import os
import socket
import sys
import uuid
from pathlib import Path

from pynetdicom import AE, _config, evt


def on_connection(event):
    """Turn off Nagle's algorithm."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def on_store(event, folder):
    """Write the object durably, and answer with success."""
    with (folder / uuid.uuid4().hex).open("wb") as stream:
        stream.write(event.encoded_dataset())
        stream.flush()
        os.fsync(stream.fileno())
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
    return 0


def main(port, folder):
    """Listen until the process is ended."""
    _config.LOG_HANDLER_LEVEL = "none"
    _config.UNRESTRICTED_STORAGE_SERVICE = True
    ae = AE()
    ae.maximum_pdu_size, ae.maximum_associations = 2**20, 64
    handlers = [(evt.EVT_CONN_OPEN, on_connection), (evt.EVT_C_STORE, on_store, [Path(folder)])]
    ae.start_server(("127.0.0.1", int(port)), evt_handlers=handlers)


if __name__ == "__main__":
    main(*sys.argv[1:])
