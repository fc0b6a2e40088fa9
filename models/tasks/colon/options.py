"""What `wetread train colon --set` can change."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from models.tasks.binary.options import CommonOptions

Attention = Literal["both", "channel", "spatial", "none"]


class Options(CommonOptions):
    network: Literal["vit", "cnn"]
    attention: Attention = "both"
    """Of the CNN."""
    adapted_blocks: PositiveInt = 9
    """Of the transformer."""
    field_microns: Annotated[float, Field(ge=20, le=2000)] | None = None
    """The width of a training image. Training needs it."""
    scale_assumed: bool = False
    """The width is an estimate."""


PRESETS = {
    "shipped": Options(network="vit", side=140, epochs=5, learning_rate=4e-4, sensitivity=0.95),
    "cnn": Options(network="cnn", side=64, epochs=16, learning_rate=2e-3, batch=32, sensitivity=0.95),
    "paper": Options(network="cnn", side=64, epochs=50, learning_rate=1e-3, batch=32, annealed=False, sensitivity=0.95),
}
