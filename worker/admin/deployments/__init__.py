"""Services for changing what runs: reloading, comparing a trial, and repairing the results of a bad bundle."""
