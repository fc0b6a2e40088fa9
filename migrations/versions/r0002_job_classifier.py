"""A draft's job names the classifier whose findings it is held to."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("classifier", sa.Text(), nullable=True))
