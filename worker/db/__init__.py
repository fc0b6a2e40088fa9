"""The SQL database, which is the truth about every object, job, result and delivery."""
