"""Readers for the files that users bring: sentences, labels and tags."""
