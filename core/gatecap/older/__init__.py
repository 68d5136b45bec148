"""Decoding for bundles of formats 1 to 3, whose decoder writes with no plan."""
