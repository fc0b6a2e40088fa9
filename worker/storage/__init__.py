"""The data folder, and how its files are kept in step with the database."""
