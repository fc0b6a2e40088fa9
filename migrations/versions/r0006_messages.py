"""Messages and Storage Commitment in the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Add the outbox's new columns, a destination's findings, and the table of open requests for commitment."""
    op.add_column("outbox", sa.Column("topic", sa.Text()))
    op.add_column("outbox", sa.Column("silences", sa.Integer(), nullable=False, server_default="0"))
    for name in ("withdraws", "turned_down"):
        op.add_column("outbox", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in ("sending_until", "uncommitted_since", "ask_at"):
        op.add_column("outbox", sa.Column(name, sa.DateTime()))
    for name in ("topic", "uncommitted_since"):
        op.create_index(f"ix_outbox_{name}", "outbox", [name])
    op.add_column("destinations", sa.Column("when_flagged", sa.JSON()))
    op.create_table(
        "commitment_requests",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("transaction_uid", sa.Text(), nullable=False, unique=True),
        sa.Column("ae_title", sa.Text(), nullable=False),
        sa.Column("attempts", sa.JSON(), nullable=False),
        sa.Column("asked_at", sa.DateTime(), nullable=False),
    )
