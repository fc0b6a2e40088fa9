"""The names of destinations over time.

Results wait under a destination's name, and the settings can change that name.
"""

from collections.abc import Mapping

from sqlalchemy import bindparam, case, select, update
from sqlalchemy.orm import Session

from worker.actors import Actor
from worker.audit import chain, events
from worker.db.tables import Delivery, KnownDestination

_NAMED = select(KnownDestination).where(KnownDestination.name == bindparam("name"))


def current_name(session: Session, name: str) -> str | None:
    """The present name of a destination that a job knew by this name. None if the destination has been dropped."""
    known = session.scalar(_NAMED, {"name": name})
    return known.current_name if known else name


def register(session: Session, addresses: Mapping[str, str]) -> None:
    """Record the destinations of the settings. One that has a known address under a new name has been renamed."""
    known = {one.name: one.address for one in session.scalars(select(KnownDestination))}
    renamed = {}
    for old, old_address in known.items():
        names_there = [name for name, address in addresses.items() if address == old_address]
        changed = [name for name in names_there if known.get(name) != old_address]
        # A name that stays and gets another address has simply moved, unless a new name has taken the old address.
        successors = changed
        if old not in addresses and not changed:
            successors = names_there
        if successors and old not in names_there:
            renamed[old] = successors[0]
    if renamed:
        rename(session, renamed)
    for name, address in addresses.items():
        entry = _entry(session, name)
        entry.address, entry.current_name = address, name


def rename(session: Session, new_names: Mapping[str, str], actor: Actor | None = None) -> None:
    """Give destinations new names.

    All that was sent, waits or is planned for an old name then counts for the new one.
    """
    rows = update(Delivery).where(Delivery.destination.in_(new_names))
    rows = rows.values(destination=case(new_names, value=Delivery.destination))
    session.execute(rows, execution_options={"synchronize_session": False})
    _redirect(session, new_names)
    event = events.DestinationsRenamed(destinations=dict(new_names), operator=actor.name if actor else None)
    chain.append(session, None, event)


def drop(session: Session, name: str, actor: Actor) -> None:
    """Queue nothing more for a destination, until the settings have its name again."""
    _redirect(session, {name: None})
    chain.append(session, None, events.DestinationsDropped(destinations=[name], operator=actor.name))


def _redirect(session: Session, new_names: Mapping[str, str | None]) -> None:
    for old in new_names:
        _entry(session, old).address = None
    for entry in session.scalars(select(KnownDestination).where(KnownDestination.current_name.in_(new_names))).all():
        entry.current_name = new_names[str(entry.current_name)]


def _entry(session: Session, name: str) -> KnownDestination:
    if (entry := session.scalar(_NAMED, {"name": name})) is None:
        session.add(entry := KnownDestination(name=name, current_name=name))
    return entry
