"""Commands for an audit."""
