"""The options that all such tasks have."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from models.bundle.manifest import Record

Sensitivity = Annotated[float, Field(gt=0, le=1)]


class CommonOptions(Record):
    side: Annotated[int, Field(ge=56)]
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch: Annotated[int, Field(ge=4)] = 24
    annealed: bool = True
    sensitivity: Sensitivity
