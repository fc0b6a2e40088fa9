"""Measuring draft reports against reference reports."""
