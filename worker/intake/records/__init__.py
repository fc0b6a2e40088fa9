"""The database rows that an arrival changes: its instance, its study, and other versions of its image."""
