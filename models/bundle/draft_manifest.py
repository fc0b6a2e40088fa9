"""What a report bundle says about itself. Reading it needs no torch."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from models.bundle.manifest import Estimate, Identity, Record, Sha256


class WriterSizes(Record):
    width: PositiveInt
    heads: PositiveInt
    layers: PositiveInt
    """Of the encoder, and of the decoder."""
    sa: bool
    mff: bool
    kfea: bool
    mu: float


class TextFigures(Record):
    bleu: tuple[float, float, float, float]
    rouge_l: float
    meteor: float | None = None
    finding_macro_f1: Estimate | None
    finding_micro_f1: Estimate | None
    distinct: int


class DraftFigures(Record):
    """What was measured on one split of one data set."""

    data: str
    split: str
    studies: int
    model: TextFigures
    """Before the safety rule."""
    constant_for_bleu: TextFigures
    constant_for_findings: TextFigures


class DraftDesign(Identity):
    writer: WriterSizes
    """`architecture` is that of the visual network."""
    views: Literal[1, 2]
    composed: bool
    """It learned from text that was composed from labels."""
    words: tuple[str, ...]
    sentences: tuple[str, ...]
    """What a served draft may say besides its hedged findings."""


class DraftManifest(DraftDesign):
    weights_sha256: Sha256
    known_answer: tuple[float, ...]
    figures: Annotated[tuple[DraftFigures, ...], Field(min_length=1)]
