"""The errors that this package raises for a fault that the user can correct."""


class ModelError(Exception):
    """A bundle, backbone, device or data set cannot be used. The message is one line for the user."""


class NoScoreError(ModelError):
    """An imported network gave something other than scores for one picture. It may still read the next."""
