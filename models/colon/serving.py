"""A colon network as a bundle holds it, with the distance beside it."""

from pathlib import Path

from torch import Tensor, nn

from models.colon.network import Cnn, CnnSizes, Vit
from models.manifest import Design
from models.suitability import Distance
from models.transformer import Sizes


class Served(nn.Module):
    def __init__(self, network: Cnn | Vit) -> None:
        super().__init__()
        self.network = network
        self.distance = Distance(1, network.width)

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        logits, layouts = self.network(fields)
        return logits, self.distance(layouts)


def build(design: Design, backbone: Path | None) -> Served:
    if design.backbone and backbone:
        sizes = Sizes.model_validate(design.architecture)
        return Served(Vit(design.backbone.name, backbone, design.preprocessing.side, sizes))
    return Served(Cnn(CnnSizes.model_validate(design.architecture)))
