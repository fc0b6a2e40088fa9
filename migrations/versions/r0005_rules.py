"""Reloads, switches of bundles, disabled findings, rereads, and why routes passed over a study."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Add the columns and the tables."""
    op.add_column("studies", sa.Column("explained", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("jobs", sa.Column("disabled_findings", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("jobs", sa.Column("reread", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("results", sa.Column("withdrawn_by", sa.Text()))
    op.create_table(
        "reloads", sa.Column("id", sa.Integer(), primary_key=True), sa.Column("operator", sa.Text(), nullable=False)
    )
    op.create_table(
        "processes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("answered", sa.Integer(), nullable=False),
        sa.Column("refusal", sa.Text()),
        sa.Column("settings_sha256", sa.Text(), nullable=False),
        sa.Column("file_digests", sa.JSON(), nullable=False),
        sa.Column("bundles", sa.JSON(), nullable=False),
        sa.Column("good_until", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "served_models",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("model", sa.Text(), nullable=False, unique=True),
        sa.Column("lineup", sa.JSON(), nullable=False),
    )
