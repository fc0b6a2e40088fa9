"""The safety rule, as a mask for decoding.

A word's meaning is known only when its sentence ends, which is too late to take it back. So a served draft is made of
whole sentences that the bundle holds, and the rule says which of them this study may have and which it must.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from models.tasks.chest_report.language.composed import statements
from models.tasks.chest_report.language.labeler import Meaning, meaning
from models.tasks.chest_report.language.text import END, MAX_TOKENS, SPECIAL, STOP, Words, tokens_of

Flags = Mapping[str, bool | None]
"""For each finding, whether the classifier flags it on any frontal. None: borderline or not assessed, so that
a draft may neither assert nor deny it."""

_sentence_meaning = cache(meaning)


def objection(said: Meaning, flags: Flags) -> str | None:
    """How a whole draft is at odds with the classifier."""
    flagged = {finding for finding, flag in flags.items() if flag}
    faults = {
        "leaves out": flagged - said.asserted,
        "asserts": said.asserted - flagged,
        "denies": {finding for finding in said.denied if flags.get(finding) is not False},
    }
    return next((f"it {verb} {', '.join(sorted(findings))}" for verb, findings in faults.items() if findings), None)


class Rule:
    def __init__(self, words: Words, learned: Sequence[str], flags: Flags) -> None:
        """A flagged finding is stated only in its hedged sentence, whatever the bundle has learned."""
        unflagged = {finding: False for finding, flag in flags.items() if flag is False}
        required = statements([finding for finding, flag in flags.items() if flag])
        optional = [sentence for sentence in learned if not objection(_sentence_meaning(sentence), unflagged)]
        self._sentences = {tuple(words.encode(tokens_of(one))): one for one in (*optional, *required)}
        self._required = {numbers for numbers, sentence in self._sentences.items() if sentence in required}
        self._starting: dict[tuple[int, ...], set[tuple[int, ...]]] = defaultdict(set)
        for numbers in self._sentences:
            for length in range(len(numbers)):
                self._starting[numbers[:length]].add(numbers)
        self.max_tokens = MAX_TOKENS + max(map(len, self._sentences)) + sum(map(len, self._required))

    def allowed(self, written: Sequence[int]) -> list[int]:
        """The tokens that may come next. No sentence comes twice, and a long draft takes only what it still needs."""
        *said, begun = _split(written)
        possible = self._starting[begun].difference(said)
        if len(written) - len(begun) >= MAX_TOKENS:
            possible &= self._required
        may_end = not begun and self._required.issubset(said)
        return [*{sentence[len(begun)] for sentence in possible}, *[SPECIAL.index(END)] * may_end]

    def text(self, written: Sequence[int]) -> str:
        return " ".join(f"{self._sentences[sentence]}." for sentence in _split(written)[:-1])


def _split(written: Sequence[int]) -> list[tuple[int, ...]]:
    """The whole sentences, and what there is of the next."""
    ends = [index + 1 for index, number in enumerate(written) if number == SPECIAL.index(STOP)]
    return [tuple(written[start:end]) for start, end in zip([0, *ends], [*ends, len(written)], strict=True)]
