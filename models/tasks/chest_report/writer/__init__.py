"""The transformer that writes a report, and the search for its best text."""
