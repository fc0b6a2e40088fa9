"""A result for people: its sentences and its pictures."""
