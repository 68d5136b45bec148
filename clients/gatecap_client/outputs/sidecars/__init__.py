"""A file beside each photo."""
