"""Indexes for searching jobs by their date and by their flags."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_BATCH = 1000
_results = sa.table("results", sa.column("id"), sa.column("findings", sa.JSON))


def upgrade() -> None:
    """Add the table of flags, and fill it from the stored results."""
    op.create_index("ix_jobs_created_at", "jobs", ["created_at"])
    flags = op.create_table(
        "flags",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("result_id", sa.Integer(), sa.ForeignKey("results.id"), nullable=False, index=True),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Index("ix_flags_label", "label", "result_id"),
    )
    connection, last = op.get_bind(), 0
    in_order = sa.select(_results).order_by(_results.c.id).limit(_BATCH)
    while batch := connection.execute(in_order.where(_results.c.id > last)).all():
        last = batch[-1].id
        rows = [{"result_id": id_, "label": one["label"]} for id_, found in batch for one in found if one["flagged"]]
        if rows:
            connection.execute(flags.insert(), rows)
