"""What a result says (`report`, `wording`), and the objects that carry it."""
