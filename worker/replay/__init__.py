"""Reading past jobs again, and setting what comes out beside what the audit chain recorded."""
