"""Structured Reports: what one says (`report`, `wording`) and its two encodings (`coded`, `text`)."""
