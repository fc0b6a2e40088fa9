"""Long lists, a page at a time. A page starts after a row's ID, so rows that are added meanwhile shift nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")

PAGE_SIZE = 500


@dataclass(frozen=True)
class Page(Generic[Item]):
    """One part of a list."""

    items: Sequence[Item]
    next_after: int | None
    """What to give as `after` for the next page. None on the last page."""


def page_of(rows: Sequence[tuple[int, Item]], limit: int) -> Page[Item]:
    """A page from pairs of ID and item. The query asks for `limit + 1` rows: the extra one shows that more follow."""
    shown = rows[:limit]
    next_after = shown[-1][0] if len(rows) > limit else None
    return Page([item for _, item in shown], next_after)


def every_item(fetch: Callable[[int], Page[Item]]) -> Iterator[Item]:
    """The items of all pages. `fetch` gives the page after an ID."""
    after: int | None = 0
    while after is not None:
        page = fetch(after)
        yield from page.items
        after = page.next_after
