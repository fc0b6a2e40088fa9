"""The HTTP pages for probes and for Prometheus."""
