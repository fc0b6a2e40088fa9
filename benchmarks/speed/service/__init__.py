"""The parts that measure a running daemon."""
