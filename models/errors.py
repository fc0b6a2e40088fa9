"""The error that this package raises for a fault that the user can correct."""


class ModelError(Exception):
    """A bundle, backbone, device or data set cannot be used. The message is one line for the user."""
