"""Reloading: the settings that a process has in force, and how it takes in new ones while it runs."""
