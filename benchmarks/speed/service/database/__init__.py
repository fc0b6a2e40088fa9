"""The parts that measure what a site asks of PostgreSQL."""
