"""The fault run: studies arrive while the daemon and all that it needs are killed, frozen and starved."""
