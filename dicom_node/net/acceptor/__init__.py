"""The parts of the listener that guard the accepting side of an association."""
