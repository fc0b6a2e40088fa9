"""Training the report writer."""
