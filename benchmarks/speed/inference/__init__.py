"""The parts that measure the models and `wetread read`, with no daemon."""
