"""Recipes: their settings, their loading, and the built-in ones."""
