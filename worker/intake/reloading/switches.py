"""Switches: each change of a model's bundles goes into the audit chain, whether a reload or a restart made it."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from models.bundle.folders import Bundle
from worker.audit import chain, events
from worker.db.tables import ServedModel
from worker.intake.reloading.in_force import Configuration
from worker.routing.router import Router


def lineups_of(router: Router) -> dict[str, events.Lineup]:
    """The lineup of each model that has a route."""
    models = router.models | {bundle.manifest.task for bundle in router.live.values()}
    return {
        model: events.Lineup(
            live=_named(bundle for bundle in router.live.values() if bundle.manifest.task == model),
            trials=_named(router.on_trial(model)),
            disabled_findings=router.disabled_findings(model),
        )
        for model in sorted(models)
    }


def served(session: Session) -> dict[str, events.Lineup]:
    """The lineup of each model, as a listener last started or reloaded with it."""
    rows = session.scalars(select(ServedModel).order_by(ServedModel.model))
    lineups = {row.model: events.Lineup.model_validate(row.lineup) for row in rows}
    return {model: lineup for model, lineup in lineups.items() if lineup != events.Lineup()}


def record(session: Session, configuration: Configuration, operator: str) -> None:
    """Record a switch for each model whose lineup changes. The very first start has nothing to switch from."""
    rows = {row.model: row for row in session.scalars(select(ServedModel))}
    lineups = lineups_of(configuration.router)
    for model in sorted({*rows, *lineups}):
        row = rows.get(model) or ServedModel(model=model, lineup={})
        before, after = events.Lineup.model_validate(row.lineup), lineups.get(model, events.Lineup())
        if rows and before != after:
            event = events.Switched(
                model=model, before=before, after=after, settings_sha256=configuration.sha256, operator=operator
            )
            chain.append(session, None, event)
        row.lineup = after.model_dump()
        session.add(row)


def _named(bundles: Iterable[Bundle]) -> list[events.NamedFile]:
    ordered = sorted(bundles, key=lambda bundle: bundle.digest)
    return [events.NamedFile(name=bundle.manifest.name, sha256=bundle.digest) for bundle in ordered]
