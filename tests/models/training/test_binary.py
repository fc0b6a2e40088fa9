"""The parts of training that the tasks with one finding share, and the fields that colon makes from tiles."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

from models.data.examples import NO_FINDING, Example
from models.data.images import load_image
from models.errors import ModelError
from models.training.binary.other_images import names_of, read_other_images
from models.training.binary.picture_cache import PictureCache
from models.training.binary.sampling import BalancedSampler
from models.training.colon.fields import FieldMaker


def example(source, kind):
    label = "finding" if kind == "tumour" else NO_FINDING
    return Example(source, kind, kind, (kind,), frozenset([label]), "patient", "train")


def test_each_source_is_drawn_equally_and_with_the_same_share_of_cases():
    sizes = {("a", "tumour"): 90, ("a", "fat"): 10, ("b", "tumour"): 5, ("b", "fat"): 400, ("b", "mucosa"): 100}
    examples = [example(*kind) for kind, size in sizes.items() for _ in range(size)]
    drawn = BalancedSampler(examples, 0.4).draw(20_000, np.random.default_rng(0))
    counts = Counter((one.source, one.image) for one in drawn)
    assert [counts[kind] / 20_000 for kind in sizes] == pytest.approx([0.2, 0.3, 0.2, 0.2, 0.1], abs=0.015)


def test_a_field_has_the_label_of_its_example_however_it_is_mixed():
    examples = [example(source, kind) for source in ("wide", "tiles") for kind in ("tumour", "fat")]

    def load(kind):
        return np.full((20, 20, 3), kind == "tumour", np.float32)

    maker, rng = FieldMaker(examples, load, {"wide": 270, "tiles": 74}, 270, 40), np.random.default_rng(0)
    for one in examples:
        tumour_shares = [maker.field(one, rng).mean() for _ in range(60)]
        if one.image == "tumour":
            assert 0.29 < min(tumour_shares) < 0.7
        else:
            assert max(tumour_shares) == 0


def test_a_large_image_is_decoded_once_unless_it_changes(tmp_path):
    file, loaded = tmp_path / "lesion.png", []

    def load(file):
        loaded.append(file)
        return load_image(file, colour=True)

    for colour in ((255, 0, 0), (255, 0, 0), (0, 0, 255)):
        Image.new("RGB", (90, 60), colour).save(file)
        picture = PictureCache(tmp_path / "cache", 32, load)(file)
        assert (picture.shape, tuple(picture[0, 0] * 255)) == ((32, 32, 3), colour)
    assert len(loaded) == 2


def test_other_images_leave_out_their_validation_and_test_splits(tmp_path):
    splits = ("train", "val", "test")
    for split in splits:
        (tmp_path / f"{split}.png").touch()
    rows = [f"{split}.png,photograph,{split}" for split in splits]
    (tmp_path / "labels.csv").write_text("\n".join(["image,labels,split", *rows]))
    (source,) = read_other_images(f"{tmp_path}=a photograph")
    assert ([file.name for file in source.files], source.words) == (["train.png"], "a photograph")
    assert names_of([source]) == tmp_path.name
    (tmp_path / "empty").mkdir()
    with pytest.raises(ModelError, match="holds no image"):
        read_other_images(str(tmp_path / "empty"))
