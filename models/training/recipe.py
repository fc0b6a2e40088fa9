"""What a user asks of training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from models.bundle.manifest import Record, Training
from models.errors import ModelError

OptionsT = TypeVar("OptionsT", bound=Record)


@dataclass(frozen=True)
class Recipe(Generic[OptionsT]):
    out: Path
    tag: str
    credit: str
    caveat: str | None
    options: OptionsT
    seed: int
    device: str

    @property
    def checkpoint_dir(self) -> Path:
        return self.out.with_name(f"{self.out.name}.checkpoints")

    def record(self, counts: dict[str, int]) -> Training:
        """A bundle travels, so it names a file but not the folder that it was in."""
        options = {name: value.name if isinstance(value, Path) else value for name, value in self.options}
        return Training(data=counts, credit=self.credit, caveat=self.caveat, recipe=options | {"seed": self.seed})


def choose_options(presets: Mapping[str, OptionsT], preset: str, changes: Iterable[str]) -> OptionsT:
    """A preset with each `name=value` applied."""
    if (base := presets.get(preset)) is None:
        raise ModelError(f"this model has no preset {preset!r}; use {', '.join(presets)}")
    changed = {name.strip(): value.strip() for name, _, value in (change.partition("=") for change in changes)}
    if unknown := [name for name in changed if name not in dict(base)]:
        raise ModelError(f"this model has no option {unknown[0]!r}; use {', '.join(dict(base))}")
    try:
        return base.model_validate(dict(base) | changed)
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])) from error
