"""Recipes: the user's choices for one training run."""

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
    """The choices for one run: where the bundle goes, how it is described, and the task's options."""

    out: Path
    tag: str
    credit: str
    caveat: str | None
    options: OptionsT
    seed: int
    device: str
    backbone: str | None = None
    """The name of the vision transformer to start from, if not the task's own."""

    @property
    def checkpoint_dir(self) -> Path:
        """The folder for checkpoints and caches, beside the bundle's folder."""
        return self.out.with_name(f"{self.out.name}.checkpoints")

    def record(self, counts: dict[str, int]) -> Training:
        """Return the manifest's record of this run. Paths are cut to file names, because bundles are shared."""
        options = {name: value.name if isinstance(value, Path) else value for name, value in self.options}
        return Training(data=counts, credit=self.credit, caveat=self.caveat, recipe=options | {"seed": self.seed})


def choose_options(presets: Mapping[str, OptionsT], preset: str, changes: Iterable[str]) -> OptionsT:
    """Return a preset's options with each `name=value` in `changes` applied."""
    base = presets.get(preset)
    if base is None:
        raise ModelError(f"this model has no preset {preset!r}; use {', '.join(presets)}")
    changed = {}
    for change in changes:
        name, _, value = change.partition("=")
        changed[name.strip()] = value.strip()
    if unknown := [name for name in changed if name not in dict(base)]:
        raise ModelError(f"this model has no option {unknown[0]!r}; use {', '.join(dict(base))}")
    try:
        return base.model_validate(dict(base) | changed)
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])) from error
