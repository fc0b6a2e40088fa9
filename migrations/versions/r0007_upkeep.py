"""Catching up, and retention."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    """Add the tables, and fill in what retention must know about earlier results and erasures."""
    _for_catching_up()
    _for_retention()
    _for_erasures()


def _for_catching_up() -> None:
    op.create_table(
        "searched_archives",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("address", sa.Text(), nullable=False, unique=True),
        sa.Column("searched_at", sa.DateTime()),
        sa.Column("error", sa.Text()),
    )
    op.create_table(
        "found_studies",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("archive_id", sa.Integer(), sa.ForeignKey("searched_archives.id"), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("objects", sa.Integer()),
        sa.Column("passed_over", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.DateTime()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.UniqueConstraint("archive_id", "study_uid", name="uq_found_studies_identity"),
    )


def _for_retention() -> None:
    stored = ~sa.column("pruned", sa.Boolean())
    op.create_index("ix_instances_stored", "instances", ["received_at"], sqlite_where=stored, postgresql_where=stored)
    op.add_column("results", sa.Column("pictures_since", sa.DateTime()))
    op.execute(
        "UPDATE results SET pictures_since = (SELECT jobs.created_at FROM jobs "
        "JOIN studies ON studies.id = jobs.study_id WHERE jobs.id = results.job_id AND NOT studies.erased)"
    )
    op.create_index("ix_results_pictures_since", "results", ["pictures_since"])
    op.create_table(
        "disk_samples",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("used_bytes", sa.BigInteger(), nullable=False),
    )


def _for_erasures() -> None:
    op.create_table(
        "erased_uids",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("uid", sa.Text(), nullable=False, index=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False),
    )
    # A study whose unrouted objects expired is marked as erased too. Only the chain tells the two apart.
    op.execute(
        "INSERT INTO erased_uids (uid, study_id) SELECT study_uid, id FROM studies "
        "WHERE erased AND study_uid IS NOT NULL "
        "AND EXISTS (SELECT 1 FROM audit_events WHERE study_id = studies.id AND kind = 'erased') "
        "AND NOT EXISTS (SELECT 1 FROM studies AS part WHERE part.study_uid = studies.study_uid AND NOT part.erased)"
    )
    op.create_table(
        "returned_studies",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False, unique=True),
        sa.Column("kept", sa.Boolean(), nullable=False),
    )
