"""Loading a bundle's network onto a device."""
