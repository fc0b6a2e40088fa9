"""The options that `wetread train chest-report --set` can change, and their presets."""

from typing import Annotated, Literal, Self

from pydantic import DirectoryPath, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from models.bundle.draft_manifest import WriterSizes


class ReportOptions(WriterSizes):
    """The sizes of the writer, the visual network and the schedule of training."""

    visual: Literal["classifier", "resnet18", "resnet50", "resnet101"]
    """A frozen copy of a chest classifier's detail branch, or a residual network that trains with the writer."""
    classifier: DirectoryPath | None = None
    """The chest bundle whose detail branch is copied, in place of the shipped one."""
    grid: PositiveInt = 2
    """The copied branch's patches are pooled to so many cells each way."""
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch: Annotated[int, Field(ge=2)] = 32
    annealed: bool
    """True: a warm-up and cosine annealing. False: the paper's rate, which falls by a fifth every epoch."""
    balanced: bool
    """Whether a study with a rare finding weighs more in the loss."""
    finding_weight: PositiveFloat = 1
    """The weight in the loss of a sentence that asserts a finding. Most sentences assert none, and drown these."""
    reward_epochs: NonNegativeInt = 0
    """The epochs of a second phase, which rewards whole drafts for their BLEU-4 and their findings."""
    mu: NonNegativeFloat = 0.2
    sa: bool = True
    mff: bool = True
    kfea: bool = True

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("the width must be a multiple of twice the heads")
        return self


_SHIPPED = ReportOptions(
    visual="classifier", width=128, heads=4, layers=2, epochs=8, learning_rate=1e-3, annealed=True, balanced=True
)
PRESETS = {
    "shipped": _SHIPPED,
    "reports": _SHIPPED.model_copy(update={"epochs": 12, "batch": 16, "finding_weight": 5.0, "reward_epochs": 2}),
    "paper": ReportOptions(
        visual="resnet101", width=512, heads=8, layers=3, epochs=30, learning_rate=5e-5, annealed=False, balanced=False
    ),
}
"""`shipped` is for text composed from labels. `reports` is for radiologists' reports, and was chosen on IU X-Ray."""
