"""Loading a bundle's network onto a device, and running it there."""
