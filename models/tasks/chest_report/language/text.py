"""Reports as tokens, cleaned as R2Gen cleans IU X-Ray's, so that scores compare with published ones."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

END, UNKNOWN, STOP = "<end>", "<unk>", "."
SPECIAL = (END, UNKNOWN, STOP)
"""The first words of every vocabulary."""
MAX_TOKENS = 59
MIN_COUNT = 3


def sentences(report: str) -> list[str]:
    """Without their full stops, and without the numbers of a list."""
    parts = (part.strip(" .") for part in re.split(r"\.+(?: |$)", " ".join(report.split())))
    return [part for part in parts if not part.isdecimal() and tokens_of(part) != (STOP,)]


def tokens_of(sentence: str) -> tuple[str, ...]:
    return (*re.sub(r"[^\w\s<>-]|_", "", sentence.lower()).split(), STOP)


def tokens(report: str) -> list[str]:
    return [token for sentence in sentences(report) for token in tokens_of(sentence)]


def choose_words(reports: Iterable[tuple[str, str]], always: Iterable[str]) -> tuple[str, ...]:
    """The vocabulary, from pairs of a patient and a report. It has all of the sentences in `always`.

    A word must have been written of several patients, so that it names none of them.
    """
    used = {(patient, token) for patient, report in reports for token in tokens(report)}
    patients = Counter(token for _, token in used)
    words = {word for word, count in patients.items() if count >= MIN_COUNT}.union(*map(tokens_of, always))
    return (*SPECIAL, *sorted(words - set(SPECIAL)))


class Words:
    def __init__(self, words: Sequence[str]) -> None:
        self._words, self._numbers = words, {word: number for number, word in enumerate(words)}

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._numbers.get(token, SPECIAL.index(UNKNOWN)) for token in tokens]

    def decode(self, numbers: Iterable[int]) -> list[str]:
        return [self._words[number] for number in numbers]

    def target(self, report: str) -> list[int]:
        """What training teaches, and what drafts are scored against."""
        return self.encode(tokens(report)[:MAX_TOKENS])
