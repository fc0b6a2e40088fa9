"""The geometry of plots. Places are in percent, so an SVG fills any width while its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_MAX_LABELS = 4


@dataclass(frozen=True)
class PlotValue:
    """One value to plot, with its name on the axis and the text for a pointer or a screen reader."""

    label: str
    value: float | None
    text: str
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Plot:
    """Values side by side, on a scale from 0 to `top`."""

    values: Sequence[PlotValue]
    top: float
    ticks: list[tuple[float, str]]

    @classmethod
    def of_counts(cls, values: Sequence[PlotValue]) -> "Plot":
        """A plot whose scale ends at a round number."""
        highest = max([4, *(one.value or 0 for one in values)])
        power = 10 ** math.floor(math.log10(highest / 4))
        step = next(power * factor for factor in (1, 2, 5, 10) if 4 * power * factor >= highest)
        steps = math.ceil(highest / step)
        return cls(values, steps * step, [(n * step, f"{n * step:,.0f}") for n in range(steps + 1)])

    @classmethod
    def of_shares(cls, values: Sequence[PlotValue]) -> "Plot":
        """A plot whose scale ends at 100%, or lower if all values are low."""
        highest = max([0, *(one.interval[1] if one.interval else one.value or 0 for one in values)])
        top = next(top for top in (0.2, 0.4, 1) if highest <= top)
        return cls(values, top, [(top * n / 4, f"{top * n / 4:.0%}") for n in range(5)])

    @property
    def slot(self) -> float:
        """The width that each value has."""
        return 100 / len(self.values)

    def x(self, index: float) -> float:
        """The middle of a value's slot."""
        return round((index + 0.5) * self.slot, 2)

    def y(self, value: float) -> float:
        """A value's distance from the top."""
        return round(100 - 100 * value / self.top, 2)

    def is_labelled(self, index: int) -> bool:
        """Whether the axis names this value. It names the last, and a few before it at equal steps."""
        return (len(self.values) - 1 - index) % math.ceil(len(self.values) / _MAX_LABELS) == 0
