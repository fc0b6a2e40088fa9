"""What a running site does besides reading: STOW-RS, messages, the console, audits and replays."""
