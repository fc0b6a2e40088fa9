"""Users, tokens and verdicts, and what the console needs to search and count quickly."""

from datetime import UTC
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_BATCH = 1000
_RESULTS = sa.text(
    "SELECT results.id, findings, withdrawn, study_id, model, bundle, created_at "
    "FROM results JOIN jobs ON jobs.id = job_id "
    "WHERE results.id > :after AND status = 'done' AND trial = '' AND classifier IS NULL "
    f"ORDER BY results.id LIMIT {_BATCH}"
).columns(findings=sa.JSON, withdrawn=sa.Boolean, created_at=sa.DateTime)


def upgrade() -> None:
    """Add the console's tables, with an assessment for each earlier result."""
    _add_access()
    _fill(_add_assessments())
    _add_verdicts()
    op.create_index("ix_studies_opened_at", "studies", ["opened_at"])
    only_withdrawn: dict[str, Any] = {
        "sqlite_where": sa.text("withdrawn = 1"),
        "postgresql_where": sa.text("withdrawn"),
    }
    op.create_index("ix_results_withdrawn", "results", ["job_id"], **only_withdrawn)


def _table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    return op.create_table(name, sa.Column("id", sa.Integer(), primary_key=True), *parts)


def _add_access() -> None:
    _table(
        "accounts",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("secret_hash", sa.Text(), nullable=False, index=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("revoked_at", sa.DateTime()),
        sa.UniqueConstraint("kind", "name", name="uq_accounts_name"),
    )
    _table(
        "logins",
        sa.Column("account_id", sa.Integer(), sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("secret_sha256", sa.Text(), nullable=False, unique=True),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
    )
    _table("cookie_key", sa.Column("key", sa.Text(), nullable=False))
    _table(
        "console_faults",
        sa.Column("daemon", sa.Text(), nullable=False, unique=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(), nullable=False),
    )


def _add_assessments() -> sa.Table:
    of_result = sa.ForeignKey("results.id", ondelete="CASCADE")
    return _table(
        "assessments",
        sa.Column("result_id", sa.Integer(), of_result, nullable=False, unique=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False, index=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("bundle", sa.Text(), nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("flags", sa.JSON(), nullable=False),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Index("ix_assessments_by_day", "day", "model", "flagged", "current"),
        sa.Index("ix_assessments_by_bundle", "bundle", "current", "flagged", "day"),
    )


def _fill(assessments: sa.Table) -> None:
    connection, after = op.get_bind(), 0
    replaced = set(connection.scalars(sa.text("SELECT replaces_id FROM results WHERE replaces_id IS NOT NULL")))
    while batch := connection.execute(_RESULTS, {"after": after}).all():
        after = batch[-1].id
        rows = [
            {
                "result_id": result.id,
                "study_id": result.study_id,
                "model": result.model,
                "bundle": result.bundle,
                "day": result.created_at.replace(tzinfo=UTC).astimezone().date().isoformat(),
                "flags": {finding["label"]: finding["flagged"] for finding in result.findings},
                "flagged": any(finding["flagged"] for finding in result.findings),
                "current": not result.withdrawn and result.id not in replaced,
            }
            for result in batch
            if result.findings
        ]
        op.bulk_insert(assessments, rows)


def _add_verdicts() -> None:
    _table(
        "review_draws",
        sa.Column("assessment_id", sa.Integer(), sa.ForeignKey("assessments.id"), nullable=False, index=True),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("drawn_at", sa.DateTime(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Index("ix_review_draws_reader", "reader", "outcome"),
    )
    _table(
        "verdicts",
        sa.Column("assessment_id", sa.Integer(), sa.ForeignKey("assessments.id"), nullable=False, index=True),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("given_at", sa.DateTime(), nullable=False),
        sa.Column("drawn", sa.Boolean(), nullable=False),
        sa.Column("present", sa.JSON(), nullable=False),
    )
    _table(
        "verdict_notes",
        sa.Column("verdict_id", sa.Integer(), sa.ForeignKey("verdicts.id"), nullable=False, unique=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False, index=True),
        sa.Column("text", sa.Text(), nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        refuse = "BEGIN SELECT RAISE(ABORT, 'verdicts are append-only'); END"
        for verb in ("update", "delete"):
            op.execute(f"CREATE TRIGGER verdicts_no_{verb} BEFORE {verb} ON verdicts {refuse}")
        op.execute(
            "CREATE TRIGGER verdicts_no_replace BEFORE INSERT ON verdicts "
            f"WHEN EXISTS (SELECT 1 FROM verdicts WHERE id = NEW.id) {refuse}"
        )
    else:
        op.execute(
            "CREATE FUNCTION verdicts_refuse() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION 'verdicts are append-only'; END $$"
        )
        op.execute(
            "CREATE TRIGGER verdicts_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON verdicts "
            "EXECUTE FUNCTION verdicts_refuse()"
        )
