"""Each result names the JSON document that it is stored as. Earlier results have none."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    """Add the column for the document's digest."""
    op.add_column("results", sa.Column("document_sha256", sa.Text()))
