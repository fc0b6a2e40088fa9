"""BLEU, ROUGE-L and METEOR of tokenised drafts, each against one reference, as the COCO caption tools define them."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from shutil import which

from models.errors import ModelError

Texts = Sequence[Sequence[str]]
_BETA = 1.2
"""How much more ROUGE-L weighs recall than precision."""


def bleu(drafts: Texts, references: Texts) -> list[float]:
    """BLEU-1 to BLEU-4 of the whole corpus (Papineni et al., ACL 2002)."""
    precisions = []
    for order in range(1, 5):
        pairs = [
            (_grams(tuple(one), order), _grams(tuple(other), order))
            for one, other in zip(drafts, references, strict=True)
        ]
        written = sum(draft.total() for draft, _ in pairs)
        precisions.append(sum((draft & reference).total() for draft, reference in pairs) / max(written, 1))
    brevity = _brevity(sum(map(len, drafts)), sum(map(len, references)))
    return [brevity * math.pow(math.prod(precisions[:order]), 1 / order) for order in range(1, 5)]


def smoothed_bleu(draft: Sequence[str], reference: Sequence[str]) -> float:
    """BLEU-4 of one draft. Each count of two words or more gets 1 added, or most would score 0 (Lin and Och, 2004)."""
    precisions = []
    for order in range(1, 5):
        written, added = _grams(tuple(draft), order), order > 1
        right = written & _grams(tuple(reference), order)
        precisions.append((right.total() + added) / max(written.total() + added, 1))
    return _brevity(len(draft), len(reference)) * math.pow(math.prod(precisions), 1 / 4)


def rouge_l(drafts: Texts, references: Texts) -> float:
    """The mean ROUGE-L (Lin, 2004): an F-measure of the longest subsequence that a draft shares with its reference."""
    return sum(
        (1 + _BETA**2) * _longest_common(draft, reference) / max(len(draft) + _BETA**2 * len(reference), 1)
        for draft, reference in zip(drafts, references, strict=True)
    ) / len(drafts)


def require_meteor() -> None:
    """Raise if Java or the `meteor` extra is missing. A caller asks first, so that no long run ends in that error."""
    if not which("java"):
        raise ModelError("METEOR needs Java: install the Debian package default-jre-headless")
    import_module("pycocoevalcap")


def meteor(drafts: Texts, references: Texts) -> float:
    """METEOR 1.5 of the whole corpus, by the COCO caption tools' Java program."""
    from pycocoevalcap.meteor.meteor import Meteor

    wanted = {index: [" ".join(text)] for index, text in enumerate(references)}
    written = {index: [" ".join(text)] for index, text in enumerate(drafts)}
    return float(Meteor().compute_score(wanted, written)[0])


def _brevity(written: int, wanted: int) -> float:
    """BLEU's penalty for writing fewer tokens than the reference has."""
    return math.exp(min(1 - wanted / max(written, 1), 0))


@lru_cache(8192)
def _grams(text: tuple[str, ...], order: int) -> Counter[tuple[str, ...]]:
    """How often each n-gram of this order occurs in a text."""
    return Counter(text[start : start + order] for start in range(len(text) - order + 1))


def _longest_common(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the longest common subsequence."""
    row = [0] * (len(second) + 1)
    for token in first:
        above, row = row, [0]
        for column, other in enumerate(second):
            row.append(above[column] + 1 if token == other else max(above[column + 1], row[-1]))
    return row[-1]
