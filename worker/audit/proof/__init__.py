"""Evidence that leaves the site: signed checkpoints, and the export of a period."""
