"""Alembic revisions of the ledger. They run at start-up, inside the ledger's write lock."""
