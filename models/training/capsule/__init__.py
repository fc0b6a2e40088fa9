"""Training the capsule model, and enrolling a class from a few examples."""
