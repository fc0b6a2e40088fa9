"""What a user asks of training."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Recipe:
    sources: tuple[Path, ...]
    out: Path
    tag: str
    credit: str
    coarse_epochs: int
    epochs: int
    corpus: str | None
    seed: int
    device: str

    @property
    def checkpoint_dir(self) -> Path:
        return self.out.with_name(f"{self.out.name}.checkpoints")
