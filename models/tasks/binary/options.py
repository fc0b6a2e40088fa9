"""The training options of every task with one finding."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from models.bundle.manifest import Record

Sensitivity = Annotated[float, Field(gt=0, le=1)]

AFTER_TRAINING = {"sensitivity", "listed_sensitivity", "unsuitable"}
"""The options that do not change what the network learns. A run with other values resumes the same checkpoint."""


class BinaryOptions(Record):
    """What `wetread train --set` can change for `colon`, `capsule` and `skin` alike."""

    side: Annotated[int, Field(ge=56)]
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch: Annotated[int, Field(ge=4)] = 24
    annealed: bool = True
    sensitivity: Sensitivity
    """The share of the validation cases that is flagged."""
    listed_sensitivity: Sensitivity
    """The share that is flagged or borderline."""
    unsuitable: str | None = None
    """Folders of images that the suitability head learns to decline: `FOLDER` or `FOLDER=WORDS`, between commas."""
