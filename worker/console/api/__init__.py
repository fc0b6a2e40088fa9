"""The API: JSON over the same services as the pages, for callers with a token."""
