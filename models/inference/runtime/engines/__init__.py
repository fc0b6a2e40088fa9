"""Engines: a bundle's network, in one precision and for one shape of batch, in the library that runs it fastest."""
