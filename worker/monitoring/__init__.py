"""How the daemon is doing, for `wetread status` and for Prometheus. Nothing here names a patient."""
