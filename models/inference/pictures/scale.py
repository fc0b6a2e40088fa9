"""How far an image's scale may be from the bundle's."""

from models.bundle.manifest import Scale

NARROWEST = 0.25
"""The narrowest image that is read, as a share of the bundle's field. Training fields go down to this."""
WIDEST = 1.5
"""The widest."""


def objection(width_microns: float, scale: Scale) -> str | None:
    """Why an image of this width cannot be read as one field, or None."""
    least, most = NARROWEST * scale.field_microns, WIDEST * scale.field_microns
    if least <= width_microns <= most:
        return None
    return f"it is {width_microns:.0f} microns across, and the model reads fields of {least:.0f} to {most:.0f}"
