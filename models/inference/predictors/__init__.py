"""Predictors: what turns pictures into scores, for a bundle that was trained here and for an imported one."""
