"""Programs that wetread is compared with."""
