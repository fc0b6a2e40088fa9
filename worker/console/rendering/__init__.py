"""Turning values into HTML: the templates, the words and the plots."""
