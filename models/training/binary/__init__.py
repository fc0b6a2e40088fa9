"""Training that the tasks with one finding share."""
