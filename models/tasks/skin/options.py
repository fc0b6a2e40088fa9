"""What `wetread train skin --set` can change."""

from typing import Literal

from pydantic import DirectoryPath

from models.tasks.binary.options import CommonOptions


class Options(CommonOptions):
    network: Literal["vit", "resnet18", "resnet34", "resnet50", "resnet101"]
    adapters: bool = True
    """If not, every weight is trained."""
    unsuitable: DirectoryPath | None = None
    """A folder of images that the suitability check must decline, though they look much like skin."""


_SHIPPED = Options(network="vit", side=224, epochs=8, learning_rate=4e-4, batch=16, sensitivity=0.9)
_RESNET = _SHIPPED.model_copy(update={"network": "resnet50", "epochs": 6, "learning_rate": 3e-4})
PRESETS = {
    "shipped": _SHIPPED,
    "resnet": _RESNET,
    "paper": _RESNET.model_copy(update={"adapters": False, "epochs": 50, "learning_rate": 1e-4, "annealed": False}),
}
