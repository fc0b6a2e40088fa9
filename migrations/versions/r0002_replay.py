"""Drafts, replays, heartbeats, pruning, erasure, rejection notes and pulls."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add what replay, pruning and erasure need."""
    op.add_column("jobs", sa.Column("classifier", sa.Text()))
    op.add_column("studies", sa.Column("erased", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("instances", sa.Column("pruned", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("results", sa.Column("recall", sa.Text(), index=True))
    op.add_column("results", sa.Column("notes", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("outbox", sa.Column("series_uid", sa.Text(), nullable=False, server_default=""))
    op.add_column("outbox", sa.Column("kind", sa.Text(), nullable=False, server_default=""))
    op.add_column("outbox", sa.Column("sent_as", sa.JSON(), nullable=False, server_default="[]"))
    op.create_table(
        "rejections",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False, index=True),
    )
    op.create_table(
        "pulls",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study_uid", sa.Text(), nullable=False, unique=True),
        sa.Column("send", sa.Boolean(), nullable=False),
        sa.Column("until", sa.DateTime(), nullable=False),
    )
    op.create_index("ix_studies_accession", "studies", ["accession"])
    op.create_index("ix_studies_patient_id", "studies", ["patient_id"])
    op.create_table(
        "replays",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("selection", sa.JSON(), nullable=False),
        sa.Column("operator", sa.Text(), nullable=False),
        sa.Column("candidate", sa.Text()),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
    )
    op.create_table(
        "reruns",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("replay_id", sa.Integer(), sa.ForeignKey("replays.id"), nullable=False),
        sa.Column("job_id", sa.Integer(), sa.ForeignKey("jobs.id"), nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("comparison", sa.JSON()),
        sa.Column("model", sa.Text()),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("alone", sa.Boolean(), nullable=False),
        sa.Column("deaths", sa.Integer(), nullable=False),
        sa.Column("lease", sa.Text(), index=True),
        sa.Column("due_at", sa.DateTime()),
    )
    op.create_index("ix_reruns_claim", "reruns", ["status", "model", "priority", "id"])
    op.create_index("ix_reruns_progress", "reruns", ["replay_id", "status"])
    op.create_table(
        "heartbeats",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("worker", sa.Text(), nullable=False, unique=True),
        sa.Column("models", sa.JSON(), nullable=False),
        sa.Column("good_until", sa.DateTime(), nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":  # Its REPLACE fires neither an update nor a delete trigger.
        op.execute(
            "CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit_events "
            "WHEN EXISTS (SELECT 1 FROM audit_events WHERE id = NEW.id) "
            "BEGIN SELECT RAISE(ABORT, 'the audit chain is append-only'); END"
        )
