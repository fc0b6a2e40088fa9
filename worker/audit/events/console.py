"""The events of the console: who has access, what they saw, and what readers said."""
