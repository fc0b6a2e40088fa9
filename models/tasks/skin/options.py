"""What `wetread train skin --set` can change."""

from typing import Literal

from models.tasks.binary.options import BinaryOptions


class SkinOptions(BinaryOptions):
    """The training options of `skin`."""

    network: Literal["vit", "resnet18", "resnet34", "resnet50", "resnet101"]
    adapters: bool = True
    """If not, every weight is trained."""


_SHIPPED = SkinOptions(
    network="vit", side=224, epochs=5, learning_rate=4e-4, batch=16, sensitivity=0.7, listed_sensitivity=0.92
)
_RESNET = _SHIPPED.model_copy(update={"network": "resnet50", "epochs": 2, "learning_rate": 3e-4})
PRESETS = {
    "shipped": _SHIPPED,
    "resnet": _RESNET,
    "paper": _RESNET.model_copy(update={"adapters": False, "epochs": 50, "learning_rate": 1e-4, "annealed": False}),
}
