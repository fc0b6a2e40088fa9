"""What is particular to each model: its labels, its network and its training options."""
