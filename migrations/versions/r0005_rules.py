"""Why routes passed over an image."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Change the tables."""
