"""The frozen, pretrained parts, and the cache of what they make of sentences and photos."""
