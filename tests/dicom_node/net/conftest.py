from contextlib import ExitStack

import pytest
from pydicom import dcmread

from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.servers import HOST


@pytest.fixture
def listen(tmp_path):
    (incoming := tmp_path / "incoming").mkdir()

    def start(keep=None, **changes):
        kept = []

        def remember(arrival):
            kept.append((arrival, arrival.path.read_bytes()))
            return dcmread(arrival.path).StudyInstanceUID

        config = {"called_titles": ["WETREAD", "CHEST"], "calling_titles": [], "max_associations": 64}
        config |= {"idle_seconds": 60, "max_object_bytes": 2**30, "reserve_bytes": 0}
        listener = Listener(ListenerConfig(HOST, 0, **config | changes), incoming, keep or remember)
        stack.callback(listener.drain, 0)
        listener.kept, listener.leftovers = kept, lambda: list(incoming.iterdir())
        return listener

    with ExitStack() as stack:
        yield start
