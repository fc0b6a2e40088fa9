"""Measuring contenders in turns, so that a busy moment hits them all alike."""

from statistics import median

from worker.cli.common import print_table

TURNS = 3


def take_turns(contenders, turns=TURNS, before_each=None):
    """Call each contender's function once in each turn. Returns each one's list of results."""
    results = {name: [] for name in contenders}
    for _ in range(turns):
        if before_each:
            before_each()
        for name, measure in contenders.items():
            results[name].append(measure())
    return results


def ratio(rates, others):
    """The ratio of two contenders' rates, turn by turn, as text: the median, then the lowest and the highest."""
    ratios = [rate / other for rate, other in zip(rates, others, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def compare(unit, contenders, yardsticks=1):
    """Print a table of contenders, each a function that returns a rate. The first few are the yardsticks."""
    rates = take_turns(contenders)
    names = list(rates)[:yardsticks]
    rows = [(name, f"{median(own):.1f}", *(ratio(own, rates[one]) for one in names)) for name, own in rates.items()]
    print_table(("", unit, *(f"ratio to {name}" for name in names)), rows)
