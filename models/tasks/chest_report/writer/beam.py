"""Beam search over a batch of studies."""

from collections.abc import Sequence

import torch
from torch import Tensor

from models.tasks.chest_report.language.constraints import Rule
from models.tasks.chest_report.language.text import END, MAX_TOKENS, SPECIAL
from models.tasks.chest_report.writer.network import Writer

WIDTH = 3
_END = SPECIAL.index(END)


@torch.inference_mode()
def search(writer: Writer, grids: Tensor, rules: Sequence[Rule] = ()) -> list[list[int]]:
    """Each study's likeliest draft, under its rule if there are rules. Empty if none could end."""
    studies = torch.arange(len(grids), device=grids.device)
    cache = writer.encode(grids).select(studies.repeat_interleave(WIDTH))
    scores = torch.tensor([0, *[-torch.inf] * (WIDTH - 1)], device=grids.device).repeat(len(grids), 1)
    written = torch.full((len(grids) * WIDTH, 1), _END, device=grids.device)
    best, drafts = torch.full_like(scores[:, 0], -torch.inf), [list[int]() for _ in grids]
    for _ in range(max((rule.max_tokens for rule in rules), default=MAX_TOKENS) + 1):
        steps = writer(written[:, -1:], cache)[:, 0].log_softmax(dim=1)
        if rules:
            steps += _mask(rules, written, steps)
        totals = scores[:, :, None] + steps.unflatten(0, (-1, WIDTH))
        ended, beams = totals[:, :, _END].max(dim=1)
        for study in (ended > best).nonzero().flatten().tolist():
            best[study], drafts[study] = ended[study], written[study * WIDTH + beams[study], 1:].tolist()
        totals[:, :, _END] = -torch.inf
        scores, chosen = totals.flatten(1).topk(WIDTH)
        if (scores[:, 0] <= best).all():
            break
        rows = (studies[:, None] * WIDTH + chosen // steps.shape[1]).flatten()
        written, cache = torch.cat([written[rows], (chosen % steps.shape[1]).view(-1, 1)], dim=1), cache.select(rows)
    return drafts


def _mask(rules: Sequence[Rule], written: Tensor, steps: Tensor) -> Tensor:
    mask = torch.full_like(steps, -torch.inf)
    for row, numbers in enumerate(written[:, 1:].tolist()):
        mask[row, rules[row // WIDTH].allowed(numbers)] = 0
    return mask
