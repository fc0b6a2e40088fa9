"""The one error that this package raises for a cause that its user can mend."""


class ModelError(Exception):
    """A bundle, backbone, device or data set cannot be used. The message is one line for the user."""
