"""Reports as tokens. They are cleaned as R2Gen cleans IU X-Ray's, so that scores compare with published ones."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

END, UNKNOWN, STOP = "<end>", "<unk>", "."
SPECIAL = (END, UNKNOWN, STOP)
"""The first words of every vocabulary. The end token also starts a report."""
END_ID, UNKNOWN_ID, STOP_ID = range(len(SPECIAL))
MAX_TOKENS = 59
"""A report is cut to this length, as R2Gen cuts it."""
MIN_PATIENTS = 3
"""A bundle keeps a word or a sentence only if it was written of so many patients, so that it names none of them."""


def sentences(report: str) -> list[str]:
    """The sentences of a report, without their full stops and without the numbers of a list."""
    parts = (part.strip(" .") for part in re.split(r"\.+(?: |$)", " ".join(report.split())))
    return [part for part in parts if not part.isdecimal() and tokens_of(part) != (STOP,)]


def tokens_of(sentence: str) -> tuple[str, ...]:
    """The words of one sentence, in lower case and without punctuation, and then a full stop."""
    return (*re.sub(r"[^\w\s<>-]|_", "", sentence.lower()).split(), STOP)


def tokens(report: str) -> list[str]:
    """The words and full stops of a whole report."""
    return [token for sentence in sentences(report) for token in tokens_of(sentence)]


def choose_words(reports: Iterable[tuple[str, str]], always: Iterable[str]) -> tuple[str, ...]:
    """The vocabulary, from pairs of a patient and a report. It also has every word of the sentences in `always`."""
    used = {(patient, token) for patient, report in reports for token in tokens(report)}
    patients = Counter(token for _, token in used)
    words = {word for word, count in patients.items() if count >= MIN_PATIENTS}
    for sentence in always:
        words.update(tokens_of(sentence))
    return (*SPECIAL, *sorted(words - set(SPECIAL)))


class Words:
    """A bundle's vocabulary, which turns tokens into their IDs and back."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._ids = {word: index for index, word in enumerate(words)}

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """The ID of each token. A word outside the vocabulary becomes `<unk>`."""
        return [self._ids.get(token, UNKNOWN_ID) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The token for each ID."""
        return [self._words[index] for index in ids]

    def target(self, report: str) -> list[int]:
        """The IDs of a report's first tokens. Training teaches these, and drafts are scored against them."""
        return self.encode(tokens(report)[:MAX_TOKENS])
