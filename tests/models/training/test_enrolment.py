import numpy as np
import pytest

from models.bundle import backbones
from models.errors import ModelError
from models.training.capsule.enrolment import enrol
from tests.support.data import fields
from tests.support.recordings import frames


@pytest.mark.parametrize(
    ("name", "pictures", "message"),
    [
        ("ulcer", lambda: frames("non_bleeding")[:6], "1 to 5 examples, not 6"),
        ("bleeding", lambda: frames("bleeding")[:1], "has the class bleeding already"),
        ("blood", lambda: frames("bleeding")[:1], "has the class blood already"),
        ("ulcer", lambda: fields("normal")[:1], "0.png cannot be an example: it does not look like"),
    ],
)
def test_what_cannot_be_enrolled(readers, tmp_path, name, pictures, message):
    reader = readers("capsule")
    examples = {f"{index}.png": picture / np.float32(255) for index, picture in enumerate(pictures())}
    with pytest.raises(ModelError, match=message):
        enrol(reader, backbones.verified(reader.bundle.manifest.backbone), name, examples, tmp_path / "new", "site")
    assert list(tmp_path.iterdir()) == []
