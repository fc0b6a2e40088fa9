"""The safety rule, which keeps a served draft in agreement with the classifier. It works as a mask for beam search.

A word's meaning is known only when its sentence ends, which is too late to take it back. So a served draft is made of
whole sentences. It must have the fixed sentence of each flagged finding. It may have a sentence that the bundle
learned, if each clause of that sentence is understood and agrees with the classifier.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from models.inference.runtime.drafter import Flags
from models.tasks.chest_report.language.composed import NOTHING, TERMS, statement
from models.tasks.chest_report.language.denials import denied_by
from models.tasks.chest_report.language.labeler import Meaning, meaning
from models.tasks.chest_report.language.text import END_ID, MAX_TOKENS, STOP_ID, Words, tokens_of

TokenIds = tuple[int, ...]


def objection(said: Meaning, flags: Flags) -> str | None:
    """How the meaning of a whole draft disagrees with the classifier, in words. None if it agrees."""
    flagged = {finding for finding, flag in flags.items() if flag}
    faults = {
        "leaves out": flagged - said.asserted,
        "asserts": said.asserted - flagged,
        "denies": {finding for finding in said.denied if flags.get(finding) is not False},
    }
    for verb, findings in faults.items():
        if findings:
            return f"it {verb} {', '.join(sorted(findings))}"
    return None


def may_say(sentence: str, flags: Flags) -> bool:
    """Whether a learned sentence is understood, and denies only findings that are assessed and have a low score."""
    denied = _denials(sentence)
    return bool(denied) and all(flags.get(finding) is False for finding in denied)


@cache
def _denials(sentence: str) -> frozenset[str]:
    """What the grammar or the labeler takes a sentence to deny. Empty unless both read it as a pure denial."""
    understood, said = denied_by(sentence), meaning(sentence)
    if understood is None or said.asserted:
        return frozenset()
    return understood | said.denied


@dataclass(frozen=True)
class _Sentence:
    """A sentence that one study's draft may have, and the findings that it speaks of."""

    text: str
    findings: frozenset[str]

    @property
    def place(self) -> int:
        """Where it stands in a report: with the first of its findings or, if it has none, at the start."""
        return min((index for index, finding in enumerate(TERMS) if finding in self.findings), default=-1)


class Rule:
    """The safety rule for one study: which tokens may come next, and the text that they stand for."""

    def __init__(
        self, words: Words, learned: Sequence[str], flags: Flags, sides: Mapping[str, str] | None = None
    ) -> None:
        """`learned` are the bundle's sentences. `sides` has the side of each finding for which one was measured."""

        def encoded(sentence: str) -> TokenIds:
            return tuple(words.encode(tokens_of(sentence)))

        # The writer is given each statement without its side, since the side is the classifier's to say.
        required = {
            encoded(statement(finding)): _Sentence(statement(finding, (sides or {}).get(finding)), frozenset([finding]))
            for finding in TERMS
            if flags.get(finding)
        }
        if not required:
            required = {encoded(NOTHING): _Sentence(NOTHING, frozenset())}
        optional = {encoded(text): _Sentence(text, _denials(text)) for text in learned if may_say(text, flags)}
        self._sentences = optional | required
        self._required = set(required)
        self._starting_with: dict[TokenIds, set[TokenIds]] = defaultdict(set)
        for ids in self._sentences:
            for length in range(len(ids)):
                self._starting_with[ids[:length]].add(ids)
        self.max_tokens = MAX_TOKENS + max(map(len, self._sentences)) + sum(map(len, self._required))

    def allowed(self, written: Sequence[int]) -> list[int]:
        """The tokens that may follow those written so far.

        No finding is spoken of twice, and a long draft takes only the sentences that it still must have.
        """
        *finished, begun = _split(written)
        possible = self._starting_with[begun].difference(finished)
        if len(written) - len(begun) >= MAX_TOKENS:
            possible &= self._required
        # A beam that has no allowed token left goes on with forbidden ones, so a sentence may be unknown here.
        spoken_of = {finding for ids in finished if ids in self._sentences for finding in self._sentences[ids].findings}
        following = {ids[len(begun)] for ids in possible if spoken_of.isdisjoint(self._sentences[ids].findings)}
        if not begun and self._required.issubset(finished):
            following.add(END_ID)
        return list(following)

    def text(self, written: Sequence[int]) -> str:
        """The finished draft, with its sentences in the order of a report."""
        sentences = [self._sentences[ids] for ids in _split(written)[:-1]]
        return " ".join(f"{sentence.text}." for sentence in sorted(sentences, key=lambda sentence: sentence.place))


def _split(written: Sequence[int]) -> list[TokenIds]:
    """The finished sentences, and last the tokens of the sentence that is begun."""
    ends = [index + 1 for index, token in enumerate(written) if token == STOP_ID]
    return [tuple(written[start:end]) for start, end in zip([0, *ends], [*ends, len(written)], strict=True)]
