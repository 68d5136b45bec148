"""The ways to learn captions without pairs."""
