"""What `wetread train colon --set` can change."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from models.manifest import Record

Attention = Literal["both", "channel", "spatial", "none"]


class Options(Record):
    network: Literal["vit", "cnn"] = "vit"
    attention: Attention = "both"
    """Of the CNN."""
    epochs: PositiveInt = 5
    learning_rate: PositiveFloat = 4e-4
    batch: Annotated[int, Field(ge=4)] = 24
    annealed: bool = True
    sensitivity: Annotated[float, Field(gt=0, le=1)] = 0.95
    field_microns: Annotated[float, Field(ge=20, le=2000)] | None = None
    """The width of a training image. Training needs it."""
    scale_assumed: bool = False
    """The width is an estimate."""


PRESETS = {
    "shipped": Options(),
    "cnn": Options(network="cnn", epochs=16, learning_rate=2e-3, batch=32),
    "paper": Options(network="cnn", epochs=50, learning_rate=1e-3, batch=32, annealed=False),
}
