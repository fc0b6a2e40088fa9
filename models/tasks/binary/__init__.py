"""What the tasks with one finding and one network share."""
