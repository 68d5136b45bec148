"""Calling a gateway."""
