"""Scores and analyses of captions. Nothing here needs torch."""
