"""Images in, findings out. The daemon, `wetread read` and replay all use this, and it uses no SQL."""
