"""Loading a backbone."""

import torch

from models.bundle import backbones
from models.nn.vit import DINOV2, frozen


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
