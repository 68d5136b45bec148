"""From pixels to captions, for many requests at once."""
