"""Contenders take turns, so that a busy moment hits them alike."""

from statistics import median

from worker.cli.common import print_table

TURNS = 3


def compare(unit, contenders, turns=TURNS):
    """Each contender is a function that gives a rate. The first is the yardstick."""
    rates = {name: [] for name in contenders}
    for _ in range(turns):
        for name, measure in contenders.items():
            rates[name].append(measure())
    rows, (yardstick, *_) = [], rates.values()
    for name, own in rates.items():
        ratios = [one / other for one, other in zip(own, yardstick, strict=True)]
        rows.append((name, f"{median(own):.1f}", f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"))
    print_table(("", unit, "ratio"), rows)
