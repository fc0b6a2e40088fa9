"""What `wetread train chest --set` can change."""

from pydantic import FilePath, NonNegativeInt, PositiveInt

from models.manifest import Record


class Options(Record):
    coarse_epochs: NonNegativeInt = 3
    epochs: PositiveInt = 3
    corpus: FilePath | None = None


PRESETS = {"shipped": Options()}
