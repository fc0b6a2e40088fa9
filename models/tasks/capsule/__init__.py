"""Bleeding in capsule endoscopy: a relation network with attention, which can take on a class from a few examples."""
