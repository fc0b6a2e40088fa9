"""What `wetread train colon --set` can change."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from models.tasks.binary.options import BinaryOptions

Attention = Literal["both", "channel", "spatial", "none"]

_SOURCE_AND_WIDTH = r"[^,=]+=[1-9]\d*(\.\d+)?"


class ColonOptions(BinaryOptions):
    """The training options of `colon`."""

    network: Literal["vit", "cnn"]
    attention: Attention = "both"
    """Which halves of CBAM the CNN has."""
    adapted_blocks: PositiveInt = 5
    """How many of the transformer's last blocks get adapters."""
    field_microns: Annotated[float, Field(ge=20, le=2000)] | None = None
    """The width of a training image, and so of the fields in which slides are read. Training needs it."""
    source_microns: Annotated[str, Field(pattern=rf"^{_SOURCE_AND_WIDTH}(,{_SOURCE_AND_WIDTH})*$")] | None = None
    """The sources whose images have another width: `SOURCE=MICRONS`, between commas."""
    scale_assumed: bool = False
    """`field_microns` is an estimate."""


_SHIPPED = ColonOptions(
    network="vit", side=196, epochs=3, learning_rate=5e-4, sensitivity=0.97, listed_sensitivity=0.99
)
_CNN = _SHIPPED.model_copy(update={"network": "cnn", "side": 64, "epochs": 6, "learning_rate": 2e-3, "batch": 32})
PRESETS = {
    "shipped": _SHIPPED,
    "cnn": _CNN,
    "paper": _CNN.model_copy(update={"epochs": 50, "learning_rate": 1e-3, "annealed": False}),
}
