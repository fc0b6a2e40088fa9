"""A colon network as a bundle holds it, with the distance beside it."""

from pathlib import Path

from pydantic import TypeAdapter
from torch import Tensor, nn

from models.colon.network import Cnn, CnnSizes, Vit
from models.manifest import Design
from models.suitability import Distance
from models.transformer import Sizes

_SIZES = TypeAdapter[Sizes | CnnSizes](Sizes | CnnSizes)


class Served(nn.Module):
    def __init__(self, network: Cnn | Vit) -> None:
        super().__init__()
        self.network = network
        self.distance = Distance(1, network.width)

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        logits, layouts = self.network(fields)
        return logits, self.distance(layouts)


def build(design: Design, backbone: Path) -> Served:
    sizes = _SIZES.validate_python(design.architecture)
    if isinstance(sizes, CnnSizes):
        return Served(Cnn(design.backbone.name, backbone, sizes))
    return Served(Vit(design.backbone.name, backbone, design.preprocessing.side, sizes))
