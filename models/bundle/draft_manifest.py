"""The manifest of a bundle that writes draft reports. Reading it needs no torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from models.bundle.manifest import Estimate, Identity, Record, Sha256


class WriterSizes(Record):
    """The shape of the transformer that writes the text, and which of MFPT's three additions it has."""

    width: PositiveInt
    heads: PositiveInt
    layers: PositiveInt
    """The number of layers of the encoder, and also of the decoder."""
    sa: bool
    mff: bool
    kfea: bool
    mu: float
    """The weight with which SA is added to the encoder's output."""


class Decoding(Record):
    """How beam search chooses a draft. The defaults are plain search, which bundles of release 0.1.0 use."""

    word_bonus: NonNegativeFloat = 0
    """Added to a draft's log-probability for each of its tokens. Without it, the shortest report is the likeliest."""
    no_repeats: Annotated[int, Field(ge=2)] | None = None
    """No run of so many tokens may come twice. The safety rule has its own guard, and takes the place of this one."""


class TextFigures(Record):
    """How well a set of drafts matches the reference reports, in words and in findings."""

    bleu: tuple[float, float, float, float]
    rouge_l: float
    meteor: float | None = None
    finding_macro_f1: Estimate | None
    finding_micro_f1: Estimate | None
    distinct: int
    """The number of different drafts. A model that ignores the image can score a high BLEU with very few."""


class DraftFigures(Record):
    """What was measured on one split of one data set."""

    data: str
    split: str
    studies: int
    model: TextFigures
    """The model's own text, before the safety rule."""
    constant_for_bleu: TextFigures
    constant_for_findings: TextFigures


class DraftEvaluation(DraftFigures):
    """What `wetread evaluate` measures: the figures of the model alone, and those of its served drafts."""

    classifier: str
    served: TextFigures
    """A study with no draft counts as an empty one."""
    drafted: int
    """The number of studies that get a draft."""
    at_odds_alone: int
    """The number of the model's own drafts that disagree with the classifier."""
    at_odds_served: int
    """The same for the served drafts. The safety rule should make it 0."""


class DraftDesign(Identity):
    """The part of the manifest that is known before training. Its `architecture` is that of the visual network."""

    writer: WriterSizes
    views: Literal[1, 2]
    composed: bool
    """Whether it learned from text that was composed from labels."""
    words: tuple[str, ...]
    sentences: tuple[str, ...]
    """The common sentences of the training reports. The safety rule says which of them a served draft may have."""


class DraftManifest(DraftDesign):
    """The whole manifest: the design, the check of the trained weights, and the measured figures."""

    weights_sha256: Sha256
    known_answer: tuple[float, ...]
    decoding: Decoding = Decoding()
    """Chosen on the validation split."""
    figures: Annotated[tuple[DraftFigures, ...], Field(min_length=1)]
