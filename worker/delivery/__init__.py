"""The third step of the pipeline: sending results from the outbox, and retracting them."""
