"""Progress bars for long commands.

Any long loop can be `tracked`. That draws nothing unless its command has asked for bars with `shown`, so the daemon and
the console, which run the same services, never draw one. Training needs them too, and so they are in this lowest layer.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


@contextmanager
def shown() -> Iterator[None]:
    """Draw bars on standard error, if that is a terminal. It can decorate a command.

    Lines for that terminal are printed above the bar. Nothing changes in what goes to a file or a pipe.
    """
    if not sys.stderr.isatty():
        yield
        return
    with _new_bars() as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


def is_shown() -> bool:
    """Whether bars are being drawn."""
    return _bars.get() is not None


@contextmanager
def bar(title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar for the length of a `with` block. It gives a function that takes how much is done, and perhaps a new total.

    With no total, the bar only counts.
    """
    if (bars := _bars.get()) is None:
        yield lambda *_: None
        return
    task = bars.add_task(title, total=total)
    try:
        yield lambda done, total=None: bars.update(task, completed=done, total=total)
    finally:
        bars.refresh()
        bars.remove_task(task)


def tracked(items: Iterable[Item], title: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and count on a bar each one that has been dealt with. The default total is their length."""
    with bar(title, total or length_hint(items) or None) as show:
        for done, item in enumerate(items, start=1):
            yield item
            show(done)


def batch_starts(total: int, size: int, title: str) -> Iterator[int]:
    """Yield where each batch of a list starts, as `range(0, total, size)` does, and count the items on a bar."""
    with bar(title, total) as show:
        for start in range(0, total, size):
            yield start
            show(min(start + size, total))


def _new_bars() -> "Progress":
    from rich import progress
    from rich.console import Console, RenderableType

    class NewestBar(progress.Progress):
        """Only one line is drawn. Redrawing more would erase what the next program of a pipe has printed."""

        def get_renderables(self) -> Iterable[RenderableType]:
            yield self.make_tasks_table(self.tasks[-1:])

    return NewestBar(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty() and os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno()),
    )
