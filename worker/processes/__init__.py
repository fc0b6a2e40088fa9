"""The long-running processes: the daemon, the workers and their supervisor."""
