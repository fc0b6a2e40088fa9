"""The tables of the console: who has access, and what readers said."""
