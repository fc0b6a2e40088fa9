"""The three splits, checked before any time is spent on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from models.data.examples import NO_FINDING, Example, by_source, source_names, truth
from models.errors import ModelError


@dataclass(frozen=True)
class Splits:
    train: Sequence[Example]
    val: Sequence[Example]
    tests: Sequence[Sequence[Example]]
    """One for each source."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Splits":
        train, val = ([example for example in examples if example.split == split] for split in ("train", "val"))
        tests = by_source(examples, "test")
        for name, part in (("train", train), ("val", val), *(("test", test) for test in tests)):
            require_both_classes(part, name)
        return cls(train, val, tests)

    @property
    def counts(self) -> dict[str, int]:
        return Counter(example.source for example in self.train)


def require_both_classes(examples: Sequence[Example], split: str) -> None:
    if not examples:
        raise ModelError(f"the {split} split is empty")
    actual = truth(examples, sorted({label for example in examples for label in example.labels} - {NO_FINDING}))
    if actual.all():
        raise ModelError(f"the {split} split of {source_names(examples)} needs images with and without a finding")
