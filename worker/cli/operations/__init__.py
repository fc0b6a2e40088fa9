"""Commands for the daily work of an operator."""
