"""Loading a backbone."""

import pytest
import torch

from models.bundle import backbones
from models.bundle.folders import find_bundle
from models.nn.vit import DINOV2, frozen
from tests.support.data import SOURCES
from tests.support.seeded import seeded


def test_the_weights_do_not_depend_on_the_number_of_threads_that_load_them():
    """A daemon loads on its main thread, and `read` and a replay on a thread of the pool."""

    def loaded(threads):
        torch.set_num_threads(threads)
        try:
            return frozen(DINOV2, backbones.download(DINOV2), 1, 384, 24).state_dict()
        finally:
            torch.set_num_threads(1)

    one, two = loaded(1), loaded(2)
    assert [name for name in one if not torch.equal(one[name], two[name])] == []


@pytest.mark.parametrize("model", SOURCES)
def test_each_network_builds_on_a_seeded_backbone_from_a_folder(tmp_path, model):
    """The GPU's tests and benchmark depend on this, on a machine that has no backbones."""
    shipped = find_bundle(model)
    answer = seeded(shipped, tmp_path).manifest.known_answer
    assert len(answer) == len(shipped.manifest.known_answer)
    assert answer != shipped.manifest.known_answer
