"""The names of destinations over time. Results wait under a name, and the settings can change it."""

from collections.abc import Mapping

from sqlalchemy import bindparam, case, select, update
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.db.tables import Delivery, KnownDestination

_NAMED = select(KnownDestination).where(KnownDestination.name == bindparam("name"))


def current_name(session: Session, name: str) -> str | None:
    """Where results that were ordered for a name go now. None if the destination has been dropped."""
    known = session.scalar(_NAMED, {"name": name})
    return known.current_name if known else name


def register(session: Session, addresses: Mapping[str, str]) -> None:
    """Note the settings' destinations, by name. One that has a known address under another name has been renamed."""
    known = {one.name: one.address for one in session.scalars(select(KnownDestination))}
    renamed = {}
    for old, old_address in known.items():
        there = [name for name, address in addresses.items() if address == old_address]
        changed = [name for name in there if known.get(name) != old_address]
        # A name that stays and gets another address has simply moved, unless a new name has taken the old address.
        successors = changed if old in addresses else changed or there
        if successors and old not in there:
            renamed[old] = successors[0]
    if renamed:
        rename(session, renamed)
    for name, address in addresses.items():
        entry = _entry(session, name)
        entry.address, entry.current_name = address, name


def rename(session: Session, new_names: Mapping[str, str], operator: str | None = None) -> None:
    """All that went, waits or is ordered for each old name now counts for the new one."""
    rows = update(Delivery).where(Delivery.destination.in_(new_names))
    rows = rows.values(destination=case(new_names, value=Delivery.destination))
    session.execute(rows, execution_options={"synchronize_session": False})
    _redirect(session, new_names)
    chain.record(session, "renamed", None, destinations=new_names, operator=operator)


def drop(session: Session, name: str, operator: str) -> None:
    """Nothing more is queued for the name, until the settings have it again."""
    _redirect(session, {name: None})
    chain.record(session, "dropped", None, destinations=[name], operator=operator)


def _redirect(session: Session, new_names: Mapping[str, str | None]) -> None:
    for old in new_names:
        _entry(session, old).address = None
    for entry in session.scalars(select(KnownDestination).where(KnownDestination.current_name.in_(new_names))).all():
        entry.current_name = new_names[str(entry.current_name)]


def _entry(session: Session, name: str) -> KnownDestination:
    if (entry := session.scalar(_NAMED, {"name": name})) is None:
        session.add(entry := KnownDestination(name=name, current_name=name))
    return entry
