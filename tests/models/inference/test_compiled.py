"""The cache of compiled networks, and OpenVINO's silence."""

import os
import subprocess
import sys
from weakref import WeakValueDictionary

import numpy as np
import pytest

from models.bundle import backbones
from models.errors import ModelError
from models.inference.runtime.devices import choose_device
from models.inference.runtime.engines import cache
from models.inference.runtime.loading import load


@pytest.fixture
def loading(readers, tmp_path, monkeypatch):
    """Loads a small bundle as a new process would, with an empty cache. The compiler's output is taken ready-made."""
    bundle, compilations = readers("capsule").bundle, []
    content = np.array(readers("capsule").predictor._engines["float32"]._file.data)
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(cache, "_compile", lambda *_: compilations.append(1) or {"float32": content})

    def load_anew():
        """Returns how often the network has been compiled so far."""
        monkeypatch.setattr(cache, "_loaded", WeakValueDictionary())
        load(bundle, backbones.verified(bundle.manifest.backbone), choose_device("cpu"))
        return len(compilations)

    return load_anew


def test_a_network_is_compiled_once_and_again_if_its_file_is_damaged(loading):
    assert (loading(), loading()) == (1, 1)
    (kept,) = cache.folder().iterdir()
    content = bytearray(kept.read_bytes())
    content[len(content) // 2] ^= 1
    kept.unlink()
    kept.write_bytes(content)
    assert (loading(), loading()) == (2, 2)


def test_a_cache_that_cannot_be_written_only_costs_time(loading, tmp_path, caplog):
    (tmp_path / "wetread").touch()
    assert (loading(), loading()) == (1, 2)
    assert "cannot be kept" in caplog.text


def test_the_networks_used_longest_ago_make_room(loading):
    cache.folder().mkdir(parents=True)
    for age, name in enumerate(("recent", "old"), 1):
        with (path := cache.folder() / name).open("wb") as sparse:
            sparse.truncate(cache.MAX_BYTES // 2)
        os.utime(path, (1000 - age, 1000 - age))
    loading()
    assert [(cache.folder() / name).exists() for name in ("recent", "old")] == [True, False]


def test_a_compiled_network_must_give_the_known_answer(readers):
    bundle = readers("capsule").bundle
    other = bundle.manifest.model_copy(
        update={"known_answer": tuple(one + 0.01 for one in bundle.manifest.known_answer)}
    )
    with pytest.raises(ModelError, match="does not give its known answer"):
        load(type(bundle)(bundle.folder, other, ""), backbones.verified(other.backbone), choose_device("cpu"))


def test_bundles_that_differ_only_in_thresholds_share_a_network(readers, altered):
    engines = [readers(model).predictor._engines["float32"] for model in ("chest", altered(mass=0.5), "capsule")]
    assert engines[0] is engines[1] is not engines[2]


def test_openvino_is_loaded_without_its_telemetry(tmp_path):
    """A stand-in takes the place of the telemetry's client, so that nothing could be sent if this failed."""
    (tmp_path / "openvino_telemetry.py").write_text("import os; os._exit(3)")
    code = "from models.inference.runtime.engines.compiled import import_openvino; import_openvino().Core()"
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def status(program):
        return subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": path}).returncode

    assert (status("import openvino"), status(code)) == (3, 0)
