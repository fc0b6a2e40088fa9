"""Beam search for the best draft of each study in a batch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from models.bundle.draft_manifest import Decoding
from models.tasks.chest_report.language.constraints import Rule
from models.tasks.chest_report.language.text import END_ID, MAX_TOKENS
from models.tasks.chest_report.writer.network import Writer

BEAMS = 3
_PLAIN = Decoding()

Drafts = list[list[int]]
"""The token IDs of one draft for each study."""


def search(writer: Writer, grids: Tensor, rules: Sequence[Rule] = (), decoding: Decoding = _PLAIN) -> Drafts:
    """Each study's best draft, under its safety rule if there are rules. A draft is empty if no beam could end."""
    return search_with_bonuses(writer, grids, [decoding.word_bonus], decoding.no_repeats, rules)[0]


@torch.inference_mode()
def search_with_bonuses(
    writer: Writer, grids: Tensor, bonuses: Sequence[float], no_repeats: int | None, rules: Sequence[Rule] = ()
) -> list[Drafts]:
    """The best drafts for each of several word bonuses. `Decoding` explains the bonus and `no_repeats`.

    One search serves all bonuses. The beams of one step have the same length, so a bonus only decides where to end.
    """
    device = grids.device
    studies = torch.arange(len(grids), device=device)
    bonus = torch.tensor(bonuses, device=device)[:, None]
    longest = max((rule.max_tokens for rule in rules), default=MAX_TOKENS)

    # Each study has BEAMS rows. They start alike, so only the first is alive.
    cache = writer.encode(grids).select(studies.repeat_interleave(BEAMS))
    written = torch.full((len(grids) * BEAMS, 1), END_ID, device=device)
    scores = torch.full((len(grids), BEAMS), -torch.inf, device=device)
    scores[:, 0] = 0
    best_scores = torch.full((len(bonuses), len(grids)), -torch.inf, device=device)
    best: list[Drafts] = [[[] for _ in grids] for _ in bonuses]

    for length in range(longest + 1):
        steps = writer(written[:, -1:], cache)[:, 0].log_softmax(dim=1)
        if rules:
            steps += _rule_mask(rules, written, steps)
        elif no_repeats:
            _forbid_repeats(steps, written, no_repeats)
        totals = scores[:, :, None] + steps.unflatten(0, (-1, BEAMS))

        # Keep the drafts that would be the best so far if they ended here.
        ended, beams = totals[:, :, END_ID].max(dim=1)
        ended = ended + bonus * length
        for index, study in (ended > best_scores).nonzero().tolist():
            best[index][study] = written[study * BEAMS + beams[study], 1:].tolist()
        best_scores = best_scores.maximum(ended)

        # Go on with the best beams that do not end, unless none of them could still win.
        totals[:, :, END_ID] = -torch.inf
        scores, chosen = totals.flatten(1).topk(BEAMS)
        if (scores[:, 0] + bonus * longest <= best_scores).all():
            break
        rows = (studies[:, None] * BEAMS + chosen // steps.shape[1]).flatten()
        written = torch.cat([written[rows], (chosen % steps.shape[1]).view(-1, 1)], dim=1)
        cache = cache.select(rows)
    return best


def _rule_mask(rules: Sequence[Rule], written: Tensor, steps: Tensor) -> Tensor:
    """0 for each token that a beam's rule allows next, and minus infinity for the others."""
    mask = torch.full_like(steps, -torch.inf)
    for row, ids in enumerate(written[:, 1:].tolist()):
        mask[row, rules[row // BEAMS].allowed(ids)] = 0
    return mask


def _forbid_repeats(steps: Tensor, written: Tensor, order: int) -> None:
    """Set to minus infinity each next token that would repeat an n-gram of this order."""
    if written.shape[1] < order:
        return
    grams = written.unfold(1, order, 1)
    rows, places = (grams[:, :, :-1] == written[:, None, 1 - order :]).all(dim=2).nonzero(as_tuple=True)
    steps[rows, grams[rows, places, -1]] = -torch.inf
