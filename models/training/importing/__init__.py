"""Importing a site's own model: reading its card, checking its network, and writing its bundle."""
