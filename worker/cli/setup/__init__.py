"""Commands that set wetread up, try it and run it."""
