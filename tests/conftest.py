import json
import os
import random
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings as hypothesis_settings
from pydicom import uid

from dicom_node.privacy import silence_libraries
from models.bundle import backbones
from models.bundle.folders import MANIFEST, find_bundle, shipped_bundles
from models.inference import threads
from models.inference.runtime.devices import choose_device
from models.inference.runtime.loading import load
from tests.support import servers
from tests.support.needs import program
from tests.support.site import Site
from worker.routing.defaults import DEFAULT_ROUTES
from worker.settings import Settings

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis_settings.load_profile("seeded")
silence_libraries()
for name in [name for name in os.environ if name.startswith("WETREAD_")]:
    del os.environ[name]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # MONAI imports ONNX Runtime before wetread can set this.
# Tests run side by side, and torch's threads slow each other down when they share cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
threads.COUNT = 1
# Many tests ask for today's studies. A run that starts just before midnight moves two time zones west.
if time.localtime().tm_hour == 23:
    os.environ["TZ"] = f"WEST{2 - time.localtime().tm_gmtoff // 3600:+}"
    time.tzset()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Gives each test the same random numbers and UIDs in every run, whichever tests ran before it.

    UIDs decide more than it seems: the order of files and series, and the split that an image is drawn into.
    """
    random.seed(0)
    torch.manual_seed(0)
    uid.secrets = SimpleNamespace(randbelow=random.Random(item.nodeid).randrange)


@pytest.fixture(scope="session")
def readers():
    """Each bundle is loaded once for all tests."""
    loaded, shipped = {}, {bundle.digest: bundle for bundle in shipped_bundles()}

    def reader(model):
        bundle = find_bundle(model)
        bundle = shipped.get(bundle.digest, bundle)  # A site's copy may be deleted while later tests use its folder.
        if bundle.digest not in loaded:
            loaded[bundle.digest] = load(bundle, backbones.verified(bundle.manifest.backbone), choose_device("cpu"))
        return loaded[bundle.digest]

    return reader


@pytest.fixture(scope="session")
def reader(readers):
    return readers("chest")


@pytest.fixture
def altered(reader, tmp_path):
    """The shipped classifier with other thresholds."""

    def alter(**thresholds):
        folder = shutil.copytree(reader.bundle.folder, tmp_path / "-".join(thresholds))
        manifest = json.loads((folder / MANIFEST).read_text())
        for label in manifest["labels"]:
            label["threshold"] = thresholds.get(label["name"], label["threshold"] and 1.0)
        (folder / MANIFEST).write_text(json.dumps(manifest))
        return str(folder)

    return alter


@pytest.fixture(scope="session")
def new_database():
    with servers.Postgres() as server:
        yield server.new_database


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """An authority, two loopback nodes that it has signed, and a stranger."""
    folder, openssl = tmp_path_factory.mktemp("tls"), program("openssl", "openssl")
    for name in ("hospital-ca", "stranger", "wetread", "pacs"):
        new = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
        signed = " -CA hospital-ca.crt -CAkey hospital-ca.key" * (name in ("wetread", "pacs"))
        command = [openssl, *(new + signed).split(), "-addext", f"subjectAltName=IP:{servers.HOST}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue("new_database")() if request.param == "postgresql" else None


@pytest.fixture
def make_site(tmp_path, readers):
    sites = []

    def make(**settings):
        """Without drafts or heat maps, unless the routes or the worker's settings are given."""
        settings.setdefault("worker", {"heat_maps": False})
        settings.setdefault("routes", [route for route in DEFAULT_ROUTES if route.model != "chest-report"])
        sites.append(Site(Settings(data_dir=tmp_path / f"data{len(sites)}", **settings), readers))
        return sites[-1]

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def site(make_site, database_url):
    return make_site(database_url=database_url)
