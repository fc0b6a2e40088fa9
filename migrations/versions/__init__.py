"""The revisions of the database's tables, oldest first. A released one is never changed."""
