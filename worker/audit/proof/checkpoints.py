"""Checkpoints as they are kept outside wetread: one on each line, signed or not."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from worker.audit.chain import Checkpoint
from worker.audit.signing import Signature
from worker.errors import InvalidRequestError

_CHECKPOINT = re.compile(r"\b(\d{1,18}):([0-9a-f]{64})\b", re.IGNORECASE)
_FINGERPRINT = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class KeptCheckpoint:
    """A checkpoint, and its signature if it has one."""

    checkpoint: Checkpoint
    signature: Signature | None

    def __str__(self) -> str:
        return f"{self.checkpoint} {self.signature}" if self.signature else str(self.checkpoint)


def message(checkpoint: Checkpoint) -> bytes:
    """What is signed for a checkpoint. No export's manifest starts like this, so one cannot pass for the other."""
    return f"wetread checkpoint {checkpoint}".encode()


def read_checkpoints(given: str) -> list[KeptCheckpoint]:
    """The checkpoint that `given` is, or those in the file that it names."""
    text = given
    if not _CHECKPOINT.match(given.strip()):
        text = Path(given).read_text(encoding="utf-8-sig", errors="replace") if Path(given).is_file() else ""
    lines = [line for line in text.splitlines() if line.strip()]
    if not lines or not all(map(_is_whole, lines)):
        raise InvalidRequestError(
            f"{given} is neither a checkpoint, NUMBER:HASH, nor a UTF-8 file with one on each line"
        )
    return [
        KeptCheckpoint(Checkpoint(int(record), digest.lower()), Signature.find(line))
        for line in lines
        for record, digest in _CHECKPOINT.findall(line)
    ]


def _is_whole(line: str) -> bool:
    """A line whose signature was cut off must not pass for one that never had any."""
    return bool(_CHECKPOINT.search(line)) and ("ed25519" not in line.lower() or Signature.find(line) is not None)


def read_fingerprint(given: str) -> str:
    """A key's fingerprint as a user has typed or pasted it."""
    fingerprint = re.sub(r"[\s:]", "", given).lower()
    if not _FINGERPRINT.fullmatch(fingerprint):
        raise InvalidRequestError("a fingerprint is 64 hexadecimal digits, as `wetread audit export` prints it")
    return fingerprint


def signature_problems(kept: Iterable[KeptCheckpoint], pinned: str | None) -> Iterator[str]:
    """What is wrong with the signatures of checkpoints. With a `pinned` fingerprint, that key must sign each."""
    for one in kept:
        name = f"the checkpoint of record {one.checkpoint.record}"
        if one.signature is None:
            if pinned:
                yield f"{name} is not signed"
        elif not one.signature.fits(message(one.checkpoint)):
            yield f"{name} does not fit its signature"
        elif pinned not in (None, one.signature.fingerprint):
            yield f"{name} is signed by another key, {one.signature.fingerprint}"
