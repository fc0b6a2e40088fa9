"""What the database knows of destinations: their names over time, and the findings that each asks for.

Results wait under a destination's name, and the settings can change that name.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from sqlalchemy import bindparam, case, select, update
from sqlalchemy.orm import Session

from models.bundle.folders import Bundle
from models.bundle.manifest import Label, Manifest
from models.errors import ModelError
from worker.actors import Actor
from worker.audit import chain, events
from worker.db.tables import Delivery, KnownDestination
from worker.errors import SettingsError
from worker.routing.router import Router
from worker.settings.destinations import ANY_FINDING, Destination, finding_key
from worker.storage.local import DataFolder

_NAMED = select(KnownDestination).where(KnownDestination.name == bindparam("name"))


def current_name(session: Session, name: str) -> str | None:
    """The present name of a destination that a job knew by this name. None if the destination has been dropped."""
    known = session.scalar(_NAMED, {"name": name})
    return known.current_name if known else name


def asks_for(session: Session, name: str, flagged: Collection[str]) -> bool:
    """Whether a destination's `when_flagged` lets a result with these flags through."""
    known = session.scalar(_NAMED, {"name": name})
    if known is None or known.when_flagged is None:
        return True
    return any(ANY_FINDING in known.when_flagged or finding_key(label) in known.when_flagged for label in flagged)


def require_known_findings(destinations: Iterable[Destination], router: Router, folder: DataFolder) -> None:
    """Raise SettingsError if `when_flagged` names a finding that no bundle has. It would never raise an alert.

    A bundle that was used earlier counts too, so that going back from it is never refused.
    """
    known = _keys_of(router.bundles.values())
    for destination in destinations:
        unknown = set(destination.when_flagged or ()).difference(known, [ANY_FINDING])
        if unknown and (unknown := unknown - _keys_of(_kept_bundles(folder))):
            raise SettingsError(
                f"the destination {destination.name!r} waits for {min(unknown)!r}, which no routed model finds. "
                f"when_flagged can name: {', '.join(sorted(known))}"
            )


def never_flagged(destination: Destination, router: Router) -> list[str]:
    """The findings in `when_flagged` that no live bundle can flag: they are disabled, or have no threshold."""
    possible = {
        finding_key(label.name)
        for bundle in router.needed_for(router.models)
        for label in _labels_of(bundle)
        if label.threshold is not None
        and not label.borderline_only
        and label.name not in router.disabled_findings(bundle.manifest.task)
    }
    return [name for name in destination.when_flagged or () if name not in (*possible, ANY_FINDING)]


def _keys_of(bundles: Iterable[Bundle]) -> set[str]:
    return {finding_key(label.name) for bundle in bundles for label in _labels_of(bundle)}


def _labels_of(bundle: Bundle) -> Sequence[Label]:
    return bundle.manifest.labels if isinstance(bundle.manifest, Manifest) else ()


def _kept_bundles(folder: DataFolder) -> Iterator[Bundle]:
    for path in folder.root.glob("bundles/*"):
        with suppress(ModelError):
            yield folder.bundle(path.name)


def register(session: Session, destinations: Sequence[Destination]) -> None:
    """Record the destinations of the settings. One that has a known address under a new name has been renamed."""
    addresses = {destination.name: destination.address for destination in destinations}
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
    for destination in destinations:
        entry = _entry(session, destination.name)
        entry.address, entry.current_name = destination.address, destination.name
        entry.when_flagged = list(destination.when_flagged) if destination.when_flagged else None
    _reconsider_commitments(session, [one.name for one in destinations if one.storage_commitment])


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


def _reconsider_commitments(session: Session, committing: Collection[str]) -> None:
    """Ask again for the commitments that are awaited, since an answer may have come while we were away.

    Those of a destination that no longer has `storage_commitment` are given up.
    """
    awaited = update(Delivery).where(Delivery.awaits_commitment())
    awaited = awaited.execution_options(synchronize_session=False)
    session.execute(awaited.where(Delivery.destination.not_in(committing)).values(uncommitted_since=None))
    session.execute(awaited.values(ask_at=None))


def _redirect(session: Session, new_names: Mapping[str, str | None]) -> None:
    for old in new_names:
        _entry(session, old).address = None
    for entry in session.scalars(select(KnownDestination).where(KnownDestination.current_name.in_(new_names))).all():
        entry.current_name = new_names[str(entry.current_name)]


def _entry(session: Session, name: str) -> KnownDestination:
    if (entry := session.scalar(_NAMED, {"name": name})) is None:
        session.add(entry := KnownDestination(name=name, current_name=name))
    return entry
