"""The job queue in SQL: changes of state, leases, and the workers' heartbeats."""
