"""The training, validation and test splits, which are checked before training starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from models.data.examples import NO_FINDING, Example, by_source, source_names, truth
from models.errors import ModelError


@dataclass(frozen=True)
class Splits:
    """Examples, divided by split."""

    train: Sequence[Example]
    val: Sequence[Example]
    tests: Sequence[Sequence[Example]]
    """One test split for each source."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Splits":
        """Divide the examples. Raises `ModelError` if a split cannot be used."""
        train = [example for example in examples if example.split == "train"]
        val = [example for example in examples if example.split == "val"]
        tests = by_source(examples, "test")
        require_both_classes(train, "train")
        require_both_classes(val, "val")
        for test in tests:
            require_both_classes(test, "test")
        return cls(train, val, tests)

    @property
    def counts(self) -> dict[str, int]:
        """The number of training images from each source."""
        return Counter(example.source for example in self.train)


def require_both_classes(examples: Sequence[Example], split: str) -> None:
    """Raise `ModelError` unless, for some finding, the split has images both with and without it."""
    if not examples:
        raise ModelError(f"the {split} split is empty")
    findings = {label for example in examples for label in example.labels} - {NO_FINDING}
    if truth(examples, sorted(findings)).all():
        raise ModelError(f"the {split} split of {source_names(examples)} needs images with and without a finding")
