"""The audit chain: its records, how they are read, and how they are verified."""
