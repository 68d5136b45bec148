"""Fitting and validation, in one process or several."""
