"""Trials, former accession numbers, universal issuers, series, destinations, and the age of what waits."""

import hashlib
import json
import uuid
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_PULLED = 10
_SHIPPED_DEFAULTS = {
    "ed98d7853cb8164b8c4cf8fe4a5ad38e6025f021e17b9efad6cf57e62dfff12e",
    "b8cd38f62c990fa59ecf5954c54ebdb8d0e3de8ec4b32c2fb96e536a35b60289",
    "c56d6329872963edfd06b978a37eb5516152be4bd2ca1de5be0fa272eadc5a6d",
    "4ee000680d422e4a6814e5de919c4fd2e1b3b8446c92a82cfecea8e3cde4623f",
    "92bbc4afc4801fd7db79bf62ccd55716541679cddc4e144c840f1d88f7fa129f",
}
"""The bundles that a model's bare name meant in release 0.1.0."""

_jobs = sa.table(
    "jobs",
    *map(sa.column, ("id", "model", "trial", "bundle", "classifier", "priority", "due_at")),
    sa.column("destinations", sa.JSON),
)
_instances = sa.table("instances", sa.column("id"), sa.column("orders", sa.JSON))
_studies = sa.table("studies", *map(sa.column, ("id", "patient_key", "patient_id", "issuer", "universal_issuer")))


def upgrade() -> None:
    """Add the columns and tables, and fill them from what release 0.1.0 stored."""
    with op.batch_alter_table("jobs") as jobs:
        jobs.add_column(sa.Column("trial", sa.Text(), nullable=False, server_default=""))
        jobs.drop_constraint("uq_jobs_identity", type_="unique")
        jobs.create_unique_constraint("uq_jobs_identity", ["study_id", "revision", "model", "trial"])
    op.add_column("instances", sa.Column("series_uid", sa.Text()))
    op.add_column("studies", sa.Column("universal_issuer", sa.Text(), nullable=False, server_default=""))
    op.create_table(
        "former_accessions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False, index=True),
        sa.Column("accession", sa.Text(), nullable=False, index=True),
    )
    connection = op.get_bind()
    _mark_universal_issuers(connection)
    if trials := _bundles_on_trial(connection):
        _mark_jobs(connection, trials)
        _mark_orders(connection, trials)
    _extend_outbox()
    _add_ages()
    _forget_expired_studies(connection)
    if connection.dialect.name == "postgresql":
        _keep_identifiers_out_of_statistics()
    _add_ledger_state(connection)


def _forget_expired_studies(connection: sa.Connection) -> None:
    """Studies whose objects have all expired kept their patient's ID and their accession number."""
    emptied = "SELECT id FROM studies WHERE study_uid IS NOT NULL AND NOT erased AND NOT EXISTS "
    emptied += "(SELECT 1 FROM instances WHERE instances.study_id = studies.id)"
    forget = sa.text(
        "UPDATE studies SET patient_id = '', issuer = '', universal_issuer = '', accession = '', "
        "patient_key = :key, erased = true, quiet_at = NULL WHERE id = :id"
    )
    if rows := [{"id": study, "key": uuid.uuid4().hex} for study in connection.scalars(sa.text(emptied))]:
        connection.execute(forget, rows)


def _keep_identifiers_out_of_statistics() -> None:
    """The planner's statistics hold sample values, which would outlive an erasure. Setting the type drops them."""
    identifying = {
        "studies": ("patient_key", "patient_id", "universal_issuer", "accession"),
        "former_accessions": ("accession",),
    }
    for table, columns in identifying.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE text, ALTER {column} SET STATISTICS 0")


def _add_ages() -> None:
    op.add_column("studies", sa.Column("opened_at", sa.DateTime()))
    op.execute("UPDATE studies SET opened_at = quiet_at WHERE quiet_at IS NOT NULL")
    op.add_column("results", sa.Column("recall_since", sa.DateTime()))
    op.execute(
        "UPDATE results SET recall_since = (SELECT created_at FROM jobs WHERE jobs.id = results.job_id) "
        "WHERE recall IS NOT NULL"
    )


def _add_ledger_state(connection: sa.Connection) -> None:
    """The ID comes from the chain's first record, so that a backup from before this revision gets the same one."""
    state = op.create_table(
        "ledger_state",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("ledger_id", sa.Text(), nullable=False),
        sa.Column("unscrubbed", sa.Integer(), nullable=False),
    )
    first = connection.scalar(sa.text("SELECT hash FROM audit_events WHERE id = 1"))
    op.bulk_insert(state, [{"id": 1, "ledger_id": first or uuid.uuid4().hex, "unscrubbed": 0}])


def _extend_outbox() -> None:
    op.add_column("outbox", sa.Column("refusals", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("outbox", sa.Column("priority", sa.Integer(), nullable=False, server_default="5"))
    op.add_column("outbox", sa.Column("queued_at", sa.DateTime()))
    job = "FROM jobs JOIN results ON results.job_id = jobs.id WHERE results.id = outbox.result_id"
    op.execute(
        f"UPDATE outbox SET priority = (SELECT jobs.priority {job}), queued_at = (SELECT jobs.created_at {job}) "
        "WHERE status IN ('pending', 'parked')"
    )
    op.drop_index("ix_outbox_due", "outbox")
    op.create_index("ix_outbox_due", "outbox", ["status", "destination", "priority", "due_at"])
    op.create_table(
        "destinations",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("address", sa.Text()),
        sa.Column("current_name", sa.Text()),
    )


def _mark_universal_issuers(connection: sa.Connection) -> None:
    """One was kept only within the patient's key, so the key stands in for it."""
    for study in connection.execute(sa.select(_studies).where(_studies.c.patient_id != "")).all():
        without = json.dumps([study.patient_id, study.issuer, ""], separators=(",", ":"))
        if study.patient_key != hashlib.sha256(without.encode()).hexdigest():
            row = _studies.update().where(_studies.c.id == study.id)
            connection.execute(row.values(universal_issuer=study.patient_key))


def _bundles_on_trial(connection: sa.Connection) -> set[str]:
    """Those that routes only ever recorded with, as the router would judge them. Pulled studies show nothing."""
    sending, silent = defaultdict(set), defaultdict(set)
    for orders in connection.scalars(sa.select(_instances.c.orders)):
        for model, order in orders.items():
            if order["destinations"]:
                sending[model].add(order["bundle"])
            elif order["priority"] < _PULLED:
                silent[model].add(order["bundle"])
    # An image keeps only its last order, so a trial's may have overwritten a live one.
    for job in connection.execute(sa.select(_jobs)):
        if job.destinations:
            sending[job.model].add(job.bundle)
        elif job.model and job.priority < _PULLED:
            silent[job.model].add(job.bundle)
    return {bundle for model, bundles in silent.items() for bundle in bundles - (sending[model] or _SHIPPED_DEFAULTS)}


def _mark_jobs(connection: sa.Connection, trials: set[str]) -> None:
    """A result that has been sent stays with the live service, so that the next one replaces it at the PACS."""
    sent = sa.text("SELECT results.job_id FROM results JOIN outbox ON outbox.result_id = results.id")
    tried = _jobs.c.bundle.in_(trials) & _jobs.c.id.not_in(sent.columns(sa.column("job_id")))
    waiting_draft = _jobs.c.classifier.in_(trials) & _jobs.c.due_at.is_not(None)
    connection.execute(_jobs.update().where(tried | waiting_draft).values(trial=_jobs.c.bundle, destinations={}))


def _mark_orders(connection: sa.Connection, trials: set[str]) -> None:
    """A draft's order that names a trial's bundle gets the last live classifier, or goes if there is none."""
    classified = sa.select(_jobs.c.bundle).where(_jobs.c.model == "chest", _jobs.c.bundle.not_in(trials))
    classifier = connection.scalar(classified.order_by(_jobs.c.id.desc()).limit(1))
    for instance in connection.execute(sa.select(_instances)).all():
        orders = {}
        for model, order in instance.orders.items():
            key = f"{model}@{order['bundle']}" if order["bundle"] in trials else model
            if order.get("classifier") not in trials:
                orders[key] = order
            elif classifier:
                orders[key] = order | {"classifier": classifier}
        if orders != instance.orders:
            connection.execute(_instances.update().where(_instances.c.id == instance.id).values(orders=orders))
