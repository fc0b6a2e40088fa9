"""Readers' verdicts: giving them, drawing studies for them, and the figures that follow from them."""
